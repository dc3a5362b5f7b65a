package submit_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

const awkward = `a b 'c' "d" $(touch pwned) ` + "`touch pwned`" + ` \n \ #e %j 100% $HOME ~ * 模型 é;&`

func quote(text string) string {
	data, _ := json.Marshal(text)
	return string(data)
}

// recorder writes its folder, $VALUE and its arguments to the file that its first argument names.
const recorder = "#!/bin/bash\nprintf '%s\\0' \"$PWD\" \"$VALUE\" \"${@:2}\" >\"$HOME/$1$RANK\"\n"

func textStaysText(u user) {
	value := awkward + "\n\tsecond line\n"
	dir := `w 'x' "y" $(z) #%j 模型`
	record := u.WriteFile("record", recorder)
	u.WriteFile(dir+"/.keep", "")
	head := fmt.Sprintf("name: %s\nworkdir: %s\nvars: {v: %s}\nenv: {VALUE: %[3]s}\nresources: {nodes: 2}\nsbatch: [%s]\n",
		quote(awkward), quote(dir), quote(value), quote("--comment="+awkward))
	for _, form := range []struct{ file, job string }{
		{"argv", fmt.Sprintf(`command: [%s, argv, %s, "{{v}}", ""]`, record, quote(value))},
		{"bash", fmt.Sprintf(`command: '%s bash {{v}} "{{v}}" "" "$@"'`, record)},
		{"worker1", fmt.Sprintf(`launch: {train: {command: [%s, worker, %s, "{{v}}", ""]}}`, record, quote(value))},
	} {
		run := u.succeed(head+form.job, "--", value, "--wait", "{{v}}", "", "--")
		u.equal(form.file, strings.Split(u.ReadFile(form.file), "\x00"),
			[]string{u.Path(dir), value, value, value, "", value, "--wait", "{{v}}", "", "--", ""})
		u.equal("the name", u.status(run).Name, awkward)
		u.equal("Slurm's name", u.JobField(u.job(run), "Name"), awkward)
		u.contains("the comment", u.JobField(u.job(run), "Comment"), awkward)
	}
	u.equal("the workdir's files", u.files(dir), []string{".keep"})
	u.expect(u.submit("name: \"a\\nb\"\ncommand: [true]"), 64, "job.yaml:1:7", "name")
	u.expect(u.submit("sbatch: [\"--comment=a\\nb\"]\ncommand: [true]"), 64, "job.yaml:1:10", "comment")
}

func timeLimits(u user) {
	for typed, want := range map[string]string{
		"12:00:00": "12:00:00", `"12:00:00"`: "12:00:00", "15": "15:00", `"15"`: "15:00", "4:00": "4:00", `"4:00"`: "4:00",
		"2-12": "2-12:00:00", `"2-12"`: "2-12:00:00", "90m": "1:30:00",
	} {
		run := u.queue("command: [true]\nsbatch: [--hold]\nresources:\n  partition: urgent\n  time: " + typed)
		u.equal("time: "+typed, u.JobField(u.job(run), "TimeLimit"), want)
	}
}

func TestAwkwardHome(t *testing.T) {
	u := onFake(t)
	home := u.Path(`records 'of' "100%j" $x`)
	u.Setenv("DISPATCH_HOME", home)
	run := u.succeed(training("out", "--steps 2"))
	u.contains("the output", u.ReadFile(home+"/runs/"+run+"/output.log"), "finished with digest")
	u.Setenv("DISPATCH_HOME", u.Path(`back\slash`))
	u.expect(u.submit("command: [true]"), 64, "backslash", "DISPATCH_HOME")
}

func TestTextFromJobsAndSlurmCannotActOnTheTerminal(t *testing.T) {
	u := onFake(t)
	u.Inject("banner", "\x1b]0;title\a\x1b[2Jwelcome\ndispatch: forged")
	result := u.submit(`setup: "false \e[2J\rhidden"`+"\ncommand: [true]", "--wait")
	u.expect(result, 1, "sbatch says: welcome\n  dispatch: forged\n", "false ?hidden")
	u.lacks("stderr", result.Stderr, "\x1b", "\r", "\a")
}
