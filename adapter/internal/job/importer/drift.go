package importer

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// The workers read a variable later than the script did. This file finds those that may change meanwhile
// with no assignment in sight: by cd, in a function or a sourced file, or on entering a container.

// drift holds what may have changed.
type drift struct {
	named       names
	environment bool // inherited variables, and search paths
}

// follow adds the effects of a statement's calls.
func (d *drift) follow(l *lifter, stmt *syntax.Stmt) {
	if _, declares := stmt.Cmd.(*syntax.FuncDecl); declares {
		return
	}
	for i, node := range l.withFunctions(stmt) {
		if i > 0 {
			maps.Copy(d.named, assigned(node))
		}
		if calls(node, "cd pushd popd") {
			d.named["PWD"], d.named["OLDPWD"] = true, true
		}
		d.environment = d.environment || calls(node, "source . eval module ml conda mamba micromamba spack")
	}
}

// touches reports whether the ref may now give another value.
func (d *drift) touches(r *ref) bool {
	for name, v := range r.saw {
		fixed := isPositional(name) || among("PWD USER", name) || strings.HasPrefix(name, "SLURM_")
		if d.named[name] || d.environment && !fixed && (v == nil || strings.HasSuffix(name, "PATH")) {
			return true
		}
	}
	return false
}

// driftSince returns what may change between a statement and the launch.
func (l *lifter) driftSince(at int) *drift {
	if l.drifts == nil {
		l.drifts = make([]*drift, l.at+1)
		later := &drift{named: names{}}
		for i := l.at; i >= 0; i-- {
			if l.drifts[i] = later; i < l.at {
				own := drift{named: names{}}
				// Most statements change nothing, and share the result of the next.
				if own.follow(l, l.stmts[i]); own.environment && !later.environment || slices.ContainsFunc(own.named.sorted(), func(name string) bool { return !later.named[name] }) {
					maps.Copy(own.named, later.named)
					later = &drift{own.named, own.environment || later.environment}
				}
			}
		}
	}
	return l.drifts[min(at, l.at)]
}

// withFunctions returns a node, and after it the declarations of the functions that it leads to.
func (l *lifter) withFunctions(node syntax.Node) []syntax.Node {
	nodes := []syntax.Node{node}
	for next := 0; next < len(nodes); next++ {
		for _, call := range find[*syntax.CallExpr](nodes[next]) {
			if at, ok := l.functions[commandName(call)]; ok && !slices.Contains(nodes, syntax.Node(l.declarations[at])) {
				nodes = append(nodes, l.declarations[at])
			}
		}
	}
	return nodes
}
