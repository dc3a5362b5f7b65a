// Package survey takes the stacks of a running attempt, by a short step on each of its nodes. The supervisor and
// dispatch stacks both do so.
package survey

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"time"

	"dispatch-slurm/adapter/internal/slurm"
	"dispatch-slurm/launcher/stacks"
)

// Command is the hidden command of dispatch that calls [Answer]. Its argument is the attempt's id.
const Command = "take-stacks"

const (
	// patience is how long the nodes get to answer.
	patience = time.Minute
	// pieceSize keeps lines short enough for srun, which mixes longer ones from different nodes.
	pieceSize = 768
	lastPiece = "."
)

// Step returns the srun that runs argv once on each of the attempt's nodes.
type Step func(ctx context.Context, options []string, argv ...string) *exec.Cmd

// Take looks at the attempt on its nodes. It fails only if none of them answers.
func Take(ctx context.Context, step Step, binary, attempt string, nodes []string) (stacks.Look, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	options := []string{"--job-name=dispatch-stacks", "--gres=none", "--mem=0", "--input=none", "--chdir=/", "--kill-on-bad-exit=0", "--wait=0"}
	cmd := step(ctx, options, binary, Command, attempt)
	var complaints strings.Builder
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	look := gather(string(out), nodes)
	look.Time = time.Now()
	switch {
	case len(look.Nodes) > 0:
		return look, nil
	case ctx.Err() != nil:
		return look, fmt.Errorf("no node answered within %v", patience)
	case complaints.Len() == 0 && err != nil:
		return look, err
	}
	return look, &slurm.Refusal{Command: "srun", Stderr: complaints.String()}
}

// Answer writes what this node has of the attempt.
func Answer(to io.Writer, node, attempt string) error {
	return encode(to, stacks.Take(node, "DISPATCH_ATTEMPT="+attempt))
}

func encode(to io.Writer, node stacks.Node) error {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if err := json.NewEncoder(packer).Encode(node); err != nil {
		return err
	}
	packer.Close()
	pieces := slices.Collect(slices.Chunk(base64.StdEncoding.AppendEncode(nil, packed.Bytes()), pieceSize))
	for _, piece := range append(pieces, []byte(lastPiece)) {
		if _, err := fmt.Fprintf(to, "%s %s %s\n", Command, node.Name, piece); err != nil {
			return err
		}
	}
	return nil
}

func gather(output string, nodes []string) stacks.Look {
	pieces := map[string][]string{}
	for line := range strings.Lines(output) {
		// A site's task prolog may print lines of its own, and SLURM_LABELIO puts a number in front.
		_, rest, _ := strings.Cut(line, Command+" ")
		if words := strings.Fields(rest); len(words) == 2 {
			pieces[words[0]] = append(pieces[words[0]], words[1])
		}
	}
	var look stacks.Look
	for _, name := range nodes {
		if node, ok := decode(strings.Join(pieces[name], "")); ok {
			look.Nodes = append(look.Nodes, node)
		} else {
			look.Silent = append(look.Silent, name)
		}
	}
	return look
}

func decode(text string) (node stacks.Node, ok bool) {
	text, whole := strings.CutSuffix(text, lastPiece)
	unpacker, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	ok = whole && err == nil && json.NewDecoder(unpacker).Decode(&node) == nil
	return node, ok
}
