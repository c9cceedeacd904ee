package respd

import "testing"

func TestEveryPlannedCommandHasItsNamesChecked(t *testing.T) {
	for name, cmd := range commands {
		if cmd.plan == nil {
			continue
		}
		args := [][]byte{[]byte(name), []byte("1"), []byte("2"), []byte("3")}
		var p script
		if cmd.plan(&p, args[:1+min(cmd.maxArgs, 3)]) != nil {
			p = script{}
			if refusal := cmd.plan(&p, args[:1+cmd.minArgs]); refusal != nil {
				t.Fatalf("%s: %v", name, refusal)
			}
		}
		if cmd.access != needsGrant || cmd.scope == noNames || cmd.scope == firstArg && (p.names > 1 || p.job.Ops[0].Key.Name != "1") {
			t.Errorf("%s reaches a name that authorize does not see", name)
		}
	}
}
