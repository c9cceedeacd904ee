package users

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Parse reads text in Redis's ACL file format. commands lists, in capitals, those that a rule may name.
//
// An error gives a line and a word by number and quotes nothing, since any misplaced word may be a password.
func Parse(text string, commands []string) (*Table, error) {
	table, definedOn := &Table{byName: map[string]*User{}}, map[string]int{}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\ufeff"))
	for index, line := range strings.Split(text, "\n") {
		if first := strings.TrimSpace(line); first == "" || first[0] == '#' {
			continue
		}
		number := index + 1
		user, err := parseLine(number, line, commands)
		if err != nil {
			return nil, err
		}
		if first, defined := definedOn[user.name]; defined {
			return nil, fmt.Errorf("line %d repeats the user of line %d; put all of a user's rules on one line", number, first)
		}
		table.byName[user.name], definedOn[user.name] = user.User, number
		table.PassedOver = append(table.PassedOver, user.passedOver...)
	}
	if len(table.byName) == 0 { // most likely the file is being written
		return nil, errors.New("it defines no user; add a line such as: user default on nopass +nextid +nextruns")
	}
	return table, nil
}

// userLine is a user whose rules are being read.
type userLine struct {
	*User
	known      []string
	passedOver []string
	inSelector bool
}

// parseLine parts words at plain spaces, as Redis does, so a password may hold a tab or a no-break space.
// Such characters part words only in a line that has no meaning otherwise.
func parseLine(number int, line string, commands []string) (*userLine, error) {
	strict, loose := strings.FieldsFunc(strings.Trim(line, " \t"), func(r rune) bool { return r == ' ' }), strings.Fields(line)
	user, err := parseWords(number, loose, commands)
	if slices.Equal(strict, loose) {
		return user, err
	}
	asInRedis, strictErr := parseWords(number, strict, commands)
	if strictErr != nil {
		return user, err
	}
	if ambiguous := err == nil; !ambiguous {
		return asInRedis, nil
	}
	return nil, fmt.Errorf("line %d has a tab or a special space that may or may not part two words; use plain spaces, and #sha256 for a password that holds one", number)
}

func parseWords(number int, words, commands []string) (*userLine, error) {
	if len(words) < 2 || !strings.EqualFold(words[0], "user") || strings.ContainsAny(words[1][:1], ">#~+") || strings.Contains(words[1], "\t") {
		return nil, fmt.Errorf(`line %d must start with "user" and a name, in UTF-8`, number)
	}
	user := &userLine{User: &User{name: words[1], commands: map[string]bool{}}, known: commands}
	for position := 2; position < len(words); position++ {
		switch err := user.apply(words[position]); {
		case errors.Is(err, errPassedOver):
			user.passedOver = append(user.passedOver, fmt.Sprintf("line %d, word %d", number, position+1))
		case err != nil:
			return nil, fmt.Errorf("line %d, word %d: %w", number, position+1, err)
		}
	}
	if user.inSelector {
		return nil, fmt.Errorf("line %d has a ( without a )", number)
	}
	return user, nil
}

var (
	errUnknownRule = errors.New("it is not a rule such as on, off, nopass, >password, #sha256, ~pattern, +command or +@category")
	// errPassedOver is for a rule without which the user can do no more than with it.
	errPassedOver = errors.New("the rule has no effect here")
)

// apply adds a rule. As in Redis, a later rule overrides an earlier one.
func (u *userLine) apply(rule string) error {
	if u.inSelector || rule[0] == '(' { // a selector only adds permissions
		u.inSelector = !strings.HasSuffix(rule, ")")
		return errPassedOver
	}
	switch strings.ToLower(rule) {
	case "on":
		u.enabled = true
	case "off":
		u.enabled = false
	case "nopass":
		u.noPassword, u.passwords = true, nil
	case "resetpass":
		u.noPassword, u.passwords = false, nil
	case "allkeys":
		return u.apply("~*")
	case "resetkeys":
		u.patterns = nil
	case "allcommands":
		return u.apply("+@all")
	case "nocommands":
		return u.apply("-@all")
	case "reset":
		*u.User = User{name: u.name, commands: map[string]bool{}}
	case "allchannels", "resetchannels", "sanitize-payload", "skip-sanitize-payload", "clearselectors":
	default:
		return u.applyPrefixed(rule[0], rule[1:])
	}
	return nil
}

func (u *userLine) applyPrefixed(prefix byte, value string) error {
	switch prefix {
	case '>', '<':
		if value == "" {
			return fmt.Errorf("the password must follow %c without a space", prefix)
		}
		return u.changePassword(sha256.Sum256([]byte(value)), prefix == '>')
	case '#', '!':
		hash, err := hex.DecodeString(value)
		if err != nil || len(hash) != sha256.Size {
			return fmt.Errorf("%c must be followed by the 64 hexadecimal digits of a SHA-256 hash; a comment needs a line of its own", prefix)
		}
		return u.changePassword(digest(hash), prefix == '#')
	case '~':
		if value == "" {
			return errors.New("the pattern must follow ~ without a space")
		}
		u.patterns = append(u.patterns, newPattern(value))
		return nil
	case '%':
		switch modes, pattern, _ := strings.Cut(value, "~"); strings.ToUpper(modes) {
		case "RW", "WR":
			return u.applyPrefixed('~', pattern)
		case "R", "W":
			return errPassedOver
		}
	case '&': // there are no channels
		return nil
	case '+', '-':
		return u.changeCommands(strings.ToUpper(value), prefix == '+')
	}
	return errUnknownRule
}

func (u *userLine) changePassword(password digest, add bool) error {
	switch {
	case add:
		u.noPassword, u.passwords = false, append(u.passwords, password)
	case u.hasPassword(password):
		u.passwords = slices.DeleteFunc(u.passwords, func(other digest) bool { return other == password })
	default:
		return errors.New("the user has no such password to remove")
	}
	return nil
}

// changeCommands takes a command, a command with a subcommand after |, or a category after @.
func (u *userLine) changeCommands(name string, granting bool) error {
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errUnknownRule
	}
	category, isCategory := strings.CutPrefix(name, "@")
	found := false
	for _, command := range u.known {
		parent, _, _ := strings.Cut(command, "|")
		if name == command || name == parent || isCategory && covers(category, command, granting) {
			u.commands[command], found = granting, true
		}
	}
	parent, _, _ := strings.Cut(name, "|")
	switch ofModule := strings.Contains(name, "."); {
	case found || isCategory && categories[category] != nil:
		return nil
	case granting || ofModule || slices.Contains(onlyInRedis, parent):
		return errPassedOver
	}
	return errors.New("neither snowflaked nor Redis has such a command or category; correct or remove the rule")
}
