package respd

import (
	"testing"

	"snowflaked/api/resp"
)

func TestTheParserNeverComparesWithAPassword(t *testing.T) {
	for text, want := range map[string]bool{"NEXTID\n": true, "auth a b\n": false, "HELLO 3 AUTH a b\n": false, "AUTH a b c\n": false, "AUHT a b\n": false} {
		var p parser
		if _, err := p.parse([]byte(text)); err != nil || p.reusable != want {
			t.Errorf("%q: reusable is %t, %v", text, p.reusable, err)
		}
	}
}

func TestARememberedRequestOutlivesItsBuffer(t *testing.T) {
	var p parser
	buffer := []byte("INCR a\n")
	_, _ = p.parse(buffer)
	copy(buffer, "INCR b\n")
	for _, name := range []string{"a", "ab", "a"} {
		if request, err := p.parse([]byte("INCR " + name + "\n")); err != nil || string(request.args[1]) != name {
			t.Errorf("got %q, %v, want %s", request.args, err, name)
		}
	}
}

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

// BenchmarkParser shows what remembering the last request saves, and what it costs when requests differ.
func BenchmarkParser(b *testing.B) {
	requests := [][]byte{resp.AppendRequest(nil, "NEXTID"), resp.AppendRequest(nil, "nextid")}
	var p parser
	b.Run("same", func(b *testing.B) {
		for b.Loop() {
			_, _ = p.parse(requests[0])
		}
	})
	b.Run("alternating", func(b *testing.B) {
		for n := 0; b.Loop(); n++ {
			_, _ = p.parse(requests[n%2])
		}
	})
	b.Run("without memory", func(b *testing.B) {
		var args [][]byte
		for b.Loop() {
			args, _, _ = resp.ParseRequest(requests[0], args[:0])
			_, _ = lookUp(args)
		}
	})
}
