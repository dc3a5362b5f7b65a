package supervisor

import (
	"slices"

	"dispatch-slurm/adapter/internal/run/record"
)

// requested hands each new request of the user's to its method.
func (l *loop) requested(requests []record.Request) {
	for _, request := range requests {
		if slices.Contains(l.heard, request) {
			continue
		}
		l.heard = append(l.heard, request)
		if request.Kind == record.Restart {
			l.restartRequested(request)
		}
	}
}

// served tells the command that made a request that it has been acted on.
func (l *loop) served(request record.Request) {
	l.job.Served = slices.Concat(l.job.Served, []string{request.ID})
	l.save()
}
