package watch

import (
	"context"

	"dispatch-slurm/launcher/proc"
)

// ServiceVariable holds the unit's id in the processes of a step that does not belong to one attempt. Their
// DISPATCH_ATTEMPT is their own, so that the end of an attempt leaves them alone.
const ServiceVariable = "DISPATCH_SERVICE_OF"

// killServices is for a node whose lease has run out, since they will be started elsewhere. It reports whether there
// were any.
func (w *watcher) killServices() bool {
	services := proc.Mark{Variable: ServiceVariable, Value: w.run.UnitID(w.key)}
	if !w.plain || !services.Alive() {
		return false
	}
	services.Kill(context.Background())
	return true
}
