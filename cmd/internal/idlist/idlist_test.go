package idlist_test

import (
	"fmt"
	"strings"
	"testing"

	"snowflaked/api"
	"snowflaked/cmd/internal/idlist"
)

func read(t *testing.T, text string) string {
	t.Helper()
	var seen []string
	err := idlist.Read(strings.NewReader(text),
		func(line int, err error) { seen = append(seen, fmt.Sprintf("line %d: %v", line, err)) },
		func(_ int, id api.ID) { seen = append(seen, id.String()) })
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(seen, " ")
}

func TestIDsAreReadAsPeoplePasteThem(t *testing.T) {
	const a, b = "175928847299117063", "1050118621198921728"
	for _, form := range []string{
		"A\nB\n", "A\nB", "\ufeffA\r\n\r\n  B \r\n", "A\rB\r", "A,B", "A;B;;\n;;\n", "A\tB", `"A","B"`, "'A',\n'B',\n",
		`["A", B]`, "(A, B);", "“A” ‘B’", `="A"` + "\n'B", "| A |\n| B |", "`A`\u00a0B", "0A\n+B",
	} {
		if got := read(t, strings.NewReplacer("A", a, "B", b).Replace(form)); got != a+" "+b {
			t.Errorf("%q: got %s", form, got)
		}
	}
	if got := read(t, "\xff\xfe4\x002\x00\r\x00\n\x007\x00"); got != "42 7" {
		t.Errorf("UTF-16: got %s", got)
	}
}

func TestAnythingElseNamesItsLineAndYieldsNoID(t *testing.T) {
	for text, want := range map[string]string{
		"1.05E+18": "floating-point", "1,05E+18": "floating-point", "id": "not an ID", "12 -5": "negative", "99999999999999999999": "63 bits",
		"1,050,118,621,198,921,728": "formatted number", `"175 928 847 299 117 063"`: "formatted number", "1'050'118": "formatted number",
		"1050118621198920000,00": "formatted number", "1.050.118": "not an ID",
	} {
		got := read(t, "5000\n\n"+text+"\n6000")
		if !strings.HasPrefix(got, "5000 line 3: ") || !strings.HasSuffix(got, " 6000") || !strings.Contains(got, want) {
			t.Errorf("%q: got %s; want %q", text, got, want)
		}
	}
}
