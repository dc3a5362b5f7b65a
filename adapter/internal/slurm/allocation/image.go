package allocation

import (
	"slices"
	"strings"

	"dispatch-slurm/adapter/internal/slurm"
)

// driverInImage returns the variables without which Enroot gives an image no GPU driver. Only images that are
// built on NVIDIA's set them. These win over the image's, so they name all that works on a node without a display.
func driverInImage(env []string) []string {
	defaults := []string{"NVIDIA_VISIBLE_DEVICES=all", "NVIDIA_DRIVER_CAPABILITIES=compute,utility,video,graphics"}
	return slurm.Without(defaults, func(name string) bool { return slurm.Getenv(env, name) != "" })
}

// mountInImage makes sure that options which start a Pyxis container mount the folders at their own paths.
func mountInImage(options []string, folders ...string) []string {
	const option = "--container-mounts="
	if !(request{options: options}).names("container-image") {
		return options
	}
	options = slices.Clone(options)
	last := len(options) - 1
	for last >= 0 && !strings.HasPrefix(options[last], option) {
		last--
	}
	var mounts []string
	if last >= 0 {
		mounts = strings.Split(strings.TrimPrefix(options[last], option), ",")
		options = slices.Delete(options, last, last+1)
	}
	for _, folder := range folders {
		covers := func(mount string) bool {
			outside, rest, _ := strings.Cut(mount, ":")
			inside, _, _ := strings.Cut(rest, ":")
			return inside == folder || (inside == "" || inside == outside) && strings.HasPrefix(folder+"/", outside+"/")
		}
		// Pyxis has no way to quote a comma or a colon.
		if folder != "" && !strings.ContainsAny(folder, ",:") && !slices.ContainsFunc(mounts, covers) {
			mounts = append(mounts, folder+":"+folder)
		}
	}
	if len(mounts) == 0 {
		return options
	}
	return append(options, option+strings.Join(mounts, ","))
}
