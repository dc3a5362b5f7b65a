package container

import (
	"fmt"
	"strings"
)

// pyxis is a plugin of srun, so the launcher's agents run inside the container too. Enroot passes in the
// step's GPUs by itself. The image's PATH wins, so launch is mounted where that will look.
func pyxis(r Request, mounts []mount) (Wrapping, error) {
	image, local := r.localImage()
	if !local {
		image = strings.TrimPrefix(r.Image, "docker://")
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
	return Wrapping{Srun: append(options, r.Args...)}, nil
}
