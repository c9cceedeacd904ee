package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

const environmentPrefix = "SNOWFLAKED_"

func variableFor(flag *pflag.Flag) string { return plainName(environmentPrefix + flag.Name) }

// plainName spells a variable's name the usual way. An environment file can put any of these
// other spellings into the environment, and a prefix that was ignored would start a second cluster.
func plainName(name string) string {
	name = strings.TrimSpace(strings.TrimPrefix(name, "\ufeff"))
	name = strings.TrimSpace(strings.TrimPrefix(name, "export "))
	return strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// lookUpVariable returns a variable's value under any spelling of its name.
func lookUpVariable(variable string) (value string, err error) {
	var foundAs string
	for _, entry := range os.Environ() {
		name, text, _ := strings.Cut(entry, "=")
		text = unquoted(strings.TrimSpace(text))
		if plainName(name) != variable || text == "" {
			continue
		}
		if value != "" && value != text {
			return "", fmt.Errorf("%q and %q are one setting but have different values; remove one", foundAs, name)
		}
		foundAs, value = name, text
	}
	return value, nil
}

// unquoted drops the quotes that systemd removes from an environment file, and Docker does not.
// Left on a prefix, they would start a second cluster.
func unquoted(value string) string {
	if last := len(value) - 1; last > 0 && value[0] == value[last] && (value[0] == '"' || value[0] == '\'') {
		return value[1:last]
	}
	return value
}

const rivalFlags = "rivals"

// ignoreVariableAfter makes readEnvironment pass over a flag's variable if one of the rival flags has a value by then.
func ignoreVariableAfter(flags *pflag.FlagSet, name string, rivals ...string) {
	flags.Lookup(name).Annotations = map[string][]string{rivalFlags: rivals}
}

// readEnvironment fills in the flags that the command line left out. An empty variable is an unset one.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	switches := map[string]string{"yes": "true", "on": "true", "true": "true", "no": "false", "off": "false", "false": "false"}
	hasValue := func(name string) bool { return flags.Lookup(name).Value.String() != "" }
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed || err != nil || slices.ContainsFunc(flag.Annotations[rivalFlags], hasValue) {
			return
		}
		var value string
		if value, err = lookUpVariable(variableFor(flag)); value == "" {
			return
		}
		switch kind := flag.Value.Type(); {
		case strings.Contains(value, " #") || strings.Contains(value, "\t#"):
			err = fmt.Errorf("%s has a comment after its value; put the comment on a line of its own", variableFor(flag))
			return
		case kind == "bool" && switches[strings.ToLower(value)] != "":
			value = switches[strings.ToLower(value)]
		case kind == "duration":
			value = strings.ToLower(strings.ReplaceAll(value, " ", ""))
		}
		if problem := flags.Set(flag.Name, value); problem != nil {
			err = fmt.Errorf("%s: %w", variableFor(flag), problem)
		}
	})
	return err
}

// strayVariables returns the variables that look like ours but that no command reads.
func strayVariables() (stray []string) {
	known := map[string]bool{}
	for _, c := range commands() {
		flags, _ := c.flags()
		flags.VisitAll(func(flag *pflag.Flag) { known[variableFor(flag)] = true })
	}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(plainName(name), environmentPrefix) && !known[plainName(name)] {
			stray = append(stray, name)
		}
	}
	return stray
}
