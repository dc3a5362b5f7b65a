package container

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// passVariables makes the named variables, a rank's and Slurm's win over the image's and survive
// --cleanenv. It runs for each process because their values differ, and keeps those out of ps.
// NO_EVAL stops Apptainer from running what a value holds.
const passVariables = `for n in $1 RANK LOCAL_RANK WORLD_SIZE LOCAL_WORLD_SIZE GROUP_RANK GROUP_WORLD_SIZE NODE_RANK ` +
	`NNODES NPROC_PER_NODE MASTER_ADDR MASTER_PORT OMP_NUM_THREADS PYTHONUNBUFFERED PYTHONFAULTHANDLER GLOO_SOCKET_IFNAME SLURMD_NODENAME ` +
	`CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES ${!ROLE_@} ${!TORCHELASTIC_@} ${!TORCH_@} ${!PET_@} ${!DISPATCH_@} ${!SLURM_@}; do ` +
	`[ -z "${!n+set}" ] || export "@ENV_$n=${!n}"; done; ` +
	`export @_NO_EVAL=1 "@ENV_APPEND_PATH=${@ENV_APPEND_PATH:+$@ENV_APPEND_PATH:}$2"; shift 2; exec "$@"`

// apptainer also runs Singularity, which is Apptainer under its former name.
func apptainer(r Request, mounts []mount) (Wrapping, error) {
	prefix := "APPTAINER"
	program, err := r.Session.LookPath("apptainer")
	if err != nil {
		prefix = "SINGULARITY"
		if program, err = r.Session.LookPath("singularity"); err != nil {
			return Wrapping{}, errors.New("neither apptainer nor singularity is on PATH; load its module in setup, or set container.runtime to pyxis")
		}
	}
	image, local := r.localImage()
	if !local && !strings.Contains(r.Image, ":") {
		return Wrapping{}, fmt.Errorf("container.image %s does not exist; correct the path, which is relative to workdir, or write docker://NAME", image)
	} else if !local {
		image = r.Image
	}
	names := slices.DeleteFunc(slices.Clone(r.Variables), func(name string) bool { return name == "HOME" || strings.HasPrefix(name, prefix) })
	script := strings.NewReplacer("@ENV_", prefix+"ENV_", "@_NO", prefix+"_NO").Replace(passVariables)
	argv := []string{"bash", "-c", script, "container", strings.Join(names, " "), filepath.Dir(r.Binary), program, "exec", "--pwd", r.Session.Dir}
	if r.GPUs && !slices.Contains(r.Args, "--rocm") {
		argv = append(argv, "--nv")
	}
	for _, m := range mounts {
		spec := "type=bind," + csvField("source="+m.outside) + "," + csvField("destination="+m.inside)
		if m.readOnly {
			spec += ",ro"
		}
		argv = append(argv, "--mount", spec)
	}
	wrapping := Wrapping{Argv: slices.Concat(argv, r.Args, []string{image})}
	if !local && !slices.Contains(r.Args, "--disable-cache") {
		wrapping.Fetch = slices.Concat(wrapping.Argv, []string{"true"})
	}
	return wrapping, nil
}

func csvField(text string) string {
	if !strings.ContainsAny(text, ",\"\n") {
		return text
	}
	return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
}
