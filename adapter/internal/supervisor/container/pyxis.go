package container

import (
	"fmt"
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/slurm"
)

// pyxis is a plugin of srun, so the launcher's agents run inside the container too. The image's
// PATH wins, so launch is mounted where that will look.
func pyxis(r Request, mounts []mount) (Wrapping, error) {
	image, local := r.localImage()
	if !local {
		image = enrootName(r.Image)
	}
	var specs []string
	for _, m := range append(mounts, mount{r.Binary, "/usr/local/bin/launch", true}) {
		if strings.ContainsAny(m.outside+m.inside, ",: \t\n") {
			return Wrapping{}, fmt.Errorf("pyxis cannot mount %q, since a comma, colon or space ends a path for it; rename the folder", m.outside)
		}
		spec := m.outside + ":" + m.inside
		if m.readOnly {
			spec += ":ro"
		}
		specs = append(specs, spec)
	}
	options := []string{"--container-image=" + image, "--container-workdir=" + r.Session.Dir, "--container-mounts=" + strings.Join(specs, ",")}
	if len(r.Variables) > 0 {
		options = append(options, "--container-env="+strings.Join(r.Variables, ","))
	}
	named := slices.ContainsFunc(r.Args, func(arg string) bool { return strings.HasPrefix(arg, "--container-name") })
	if job, _ := r.Session.Lookup("SLURM_JOB_ID"); !named && keepsUntilJobEnds(r.Session.Env) {
		options = append(options, ownName+job+ownNameEnd)
	}
	return Wrapping{Srun: append(options, r.Args...)}, nil
}

// Pyxis unpacks a named container once on each node, and an unnamed one for every step. With no_exec, a step
// uses its files without joining a step that still runs in it.
const (
	ownName    = "--container-name=dispatch-"
	ownNameEnd = ":no_exec"
)

// keepsUntilJobEnds reports whether a name is worth giving. Unless the site scopes names by job, nothing
// removes a named container. And Pyxis mounts only unnamed images with squashfuse, which is faster still.
func keepsUntilJobEnds(env []string) bool {
	plugins := slurm.ReadConfFile(slurm.ConfPath(env), "plugstack.conf")
	return plugins.Value("container_scope") == "job" && !plugins.IsOn("use_squashfuse")
}

// ForStep returns a Wrapping's Srun for one of several steps, which must not unpack into one folder together.
func ForStep(options []string, step string) []string {
	options = slices.Clone(options)
	for i, option := range options {
		if name, ok := strings.CutSuffix(option, ownNameEnd); ok && strings.HasPrefix(option, ownName) {
			options[i] = name + "-" + step + ownNameEnd
		}
	}
	return options
}

// enrootName writes docker://REGISTRY/IMAGE as REGISTRY#IMAGE. Enroot before 4.0 looks for the former on Docker Hub.
func enrootName(image string) string {
	image = strings.TrimPrefix(image, "docker://")
	registry, rest, ok := strings.Cut(image, "/")
	// As for Docker, a registry has a dot or a port. Docker Hub's own is not at the name that Docker gives it.
	isHost := registry == "localhost" || strings.ContainsAny(registry, ".:") && !strings.HasPrefix(registry, ".")
	switch {
	case !ok || !isHost || strings.Contains(image, "#") || strings.Contains(image, "://"):
		return image
	case registry == "docker.io":
		return rest
	}
	return registry + "#" + rest
}
