package supervisor

import (
	"slices"

	"dispatch-slurm/adapter/internal/job/plan"
	"dispatch-slurm/adapter/internal/run/record"
	"dispatch-slurm/adapter/internal/supervisor/event"
	"dispatch-slurm/launcher/link"
)

func (l *loop) roleChanged(e event.RoleChanged) {
	l.changeRole(e.Role.Name, func(role *record.Role) {
		e.Role.Training = role.Training
		*role = e.Role
	})
}

// roleTrained ignores a launcher that was kept from the attempt before, until this one has taken it over.
func (l *loop) roleTrained(e event.RoleTrained) {
	changes := func(role record.Role) bool { return role.Name == e.Name && !role.Training.Equal(e.Training) }
	if slices.ContainsFunc(l.lastAttempt().Roles, changes) {
		l.changeRole(e.Name, func(role *record.Role) { role.Training = e.Training })
	}
}

// changeRole works on a copy, since the journal may be writing the list.
func (l *loop) changeRole(name string, change func(*record.Role)) {
	roles := slices.Clone(l.lastAttempt().Roles)
	i := slices.IndexFunc(roles, func(role record.Role) bool { return role.Name == name })
	if i < 0 {
		i, roles = len(roles), append(roles, record.Role{})
	}
	change(&roles[i])
	l.lastAttempt().Roles = roles
	l.save()
}

// stopTrainingWithoutPeer ends the launchers of a job with roles once any of the attempt's nodes is lost. Each knows
// only of its own nodes, and would go on calling a server that is gone.
func (l *loop) stopTrainingWithoutPeer() {
	a := l.attempt
	if !a.peerLost && a.launchers.training() && l.phase == running && len(l.lostNodes()) > 0 && plan.HasRoles(l.work.Steps) {
		a.peerLost = true
		a.launchers.order(link.Order{})
	}
}
