package plan

// OutlivesNodes reports whether a Slurm job goes on when it loses a node, as it does with spares or a range of nodes.
func (r Recovery) OutlivesNodes() bool { return r.SpareNodes > 0 || r.MinNodes > 0 }

// Dispensable returns how many of a Slurm job's nodes its work can do without.
func (r Recovery) Dispensable(nodes int) int {
	if r.MinNodes > 0 {
		return max(nodes-r.MinNodes, 0)
	}
	return r.SpareNodes
}
