package jobfile

import (
	"fmt"
	"testing"
)

func TestHangSettings(t *testing.T) {
	const plain, launch = "command: [x]\nrecovery: {%s}", "launch: {train: {command: [x], %s}}"
	for _, c := range []struct{ form, keys, want string }{
		{plain, "", "5m0s 0s false"},
		{plain, "hangTimeout: auto, stallAfter: 30s", "30s 0s false"},
		{plain, "hangTimeout: off", "0s 0s false"},
		{plain, "hangTimeout: 0", "0s 0s false"},
		{plain, "hangTimeout: 1h", "5m0s 1h0m0s false"},
		{launch, "stallAfter: 30s", "30s 0s false"},
		{launch, "hangTimeout: off", "0s 0s false"},
		{launch, "hangTimeout: 1h", "5m0s 0s true"},
		{launch, "hangTimeout: '{{env.LIMIT}}'", "5m0s 0s true"},
		{"launch: {train: {command: [x]}}\nrecovery: {%s}", "hangTimeout: auto, stallAfter: 9s", "9s 0s false"},
	} {
		text := fmt.Sprintf(c.form, c.keys)
		policy := mustLoad(t, text).Stages[0].Work.Recovery
		same(t, text, c.want, fmt.Sprint(policy.StallAfter, policy.HangTimeout, policy.FixedHangTimeout))
	}
}
