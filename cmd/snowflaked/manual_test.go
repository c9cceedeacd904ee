package main_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var repository = os.DirFS("../..")

func readFile(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(repository, name)
	must(t, err)
	return string(text)
}

func manualPages(t *testing.T) []string {
	pages, err := fs.Glob(repository, "docs/*.md")
	must(t, err)
	return append(pages, "README.md", "CHANGELOG.md")
}

// captures returns the first group of each match.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestTheManualNamesEveryCommandAndEveryFlagOfServe(t *testing.T) {
	t.Parallel()
	u, page := newUser(t), readFile(t, "docs/configuration.md")
	commands, flags := captures(`(?m)^  ([a-z]+)  `, u.run("help").stdout), captures(`(?m)^ {6}(--[a-z-]+)`, u.run("help serve").stdout)
	if len(commands) == 0 || len(flags) == 0 {
		t.Fatalf("the help has commands %q and flags %q", commands, flags)
	}
	for _, name := range slices.Concat(commands, flags) {
		if !regexp.MustCompile("`" + name + "[` ]").MatchString(page) {
			t.Errorf("the page lacks %s", name)
		}
	}
}

func TestEveryTestThatTheManualCitesExists(t *testing.T) {
	t.Parallel()
	var declared []string
	must(t, fs.WalkDir(repository, ".", func(name string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(name, "_test.go") {
			declared = append(declared, captures(`(?m)^func (\w+)`, readFile(t, name))...)
		}
		return err
	}))
	for _, page := range manualPages(t) {
		for _, name := range captures("`((?:Test|Fuzz|Benchmark)[A-Z]\\w+)`", readFile(t, page)) {
			if !slices.Contains(declared, name) {
				t.Errorf("%s cites %s", page, name)
			}
		}
	}
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	t.Parallel()
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, page := range manualPages(t) {
		for _, link := range captures(`\]\(([^):]+)\)`, readFile(t, page)) {
			file, anchor, _ := strings.Cut(link, "#")
			target := page
			if file != "" {
				target = path.Join(path.Dir(page), file)
			}
			isAnchor := func(heading string) bool {
				return anchor == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
			}
			if headings := captures(`(?m)^#+ (.+)`, readFile(t, target)); anchor != "" && !slices.ContainsFunc(headings, isAnchor) {
				t.Errorf("%s links to %s", page, link)
			}
		}
	}
}
