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
		number, words := index+1, strings.Fields(line)
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		if len(words) < 2 || !strings.EqualFold(words[0], "user") || strings.ContainsAny(words[1][:1], ">#~+") {
			return nil, fmt.Errorf(`line %d must start with "user" and a name, in UTF-8`, number)
		}
		user := &User{name: words[1], commands: map[string]bool{}}
		if first, defined := definedOn[user.name]; defined {
			return nil, fmt.Errorf("line %d repeats the user of line %d; put all of a user's rules on one line", number, first)
		}
		for position := 2; position < len(words); position++ {
			if err := user.apply(words[position], commands); err != nil {
				return nil, fmt.Errorf("line %d, word %d: %w", number, position+1, err)
			}
		}
		table.byName[user.name], definedOn[user.name] = user, number
	}
	if len(table.byName) == 0 { // most likely the file is being written
		return nil, errors.New("it defines no user; add a line such as: user default on nopass +nextid +nextruns")
	}
	return table, nil
}

var errUnknownRule = errors.New("the supported rules are on, off, nopass, >password, #sha256, ~pattern, +command, -command and +@all")

// apply adds a rule. As in Redis, a later rule overrides an earlier one.
func (u *User) apply(rule string, commands []string) error {
	switch strings.ToLower(rule) {
	case "on":
		u.enabled = true
	case "off":
		u.enabled = false
	case "nopass":
		u.noPassword, u.passwords = true, nil
	case "+@all":
		u.allCommands = true
		clear(u.commands)
	default:
		return u.applyPrefixed(rule[0], rule[1:], commands)
	}
	return nil
}

func (u *User) applyPrefixed(prefix byte, value string, commands []string) error {
	switch prefix {
	case '>':
		if value == "" {
			return errors.New("the password must follow > without a space")
		}
		u.addPassword(sha256.Sum256([]byte(value)))
	case '#':
		hash, err := hex.DecodeString(value)
		if err != nil || len(hash) != sha256.Size {
			return errors.New("# must be followed by the 64 hexadecimal digits of a SHA-256 hash; a comment needs a line of its own")
		}
		u.addPassword(digest(hash))
	case '~':
		if value == "" {
			return errors.New("the pattern must follow ~ without a space")
		}
		u.patterns = append(u.patterns, value)
	case '+', '-':
		command := strings.ToUpper(value)
		if strings.ContainsAny(command, "@|") {
			return errUnknownRule
		}
		// Ignoring it would leave a misspelt -command granted.
		if !slices.Contains(commands, command) {
			return errors.New("snowflaked has no such command; correct or remove the rule")
		}
		u.commands[command] = prefix == '+'
	default:
		return errUnknownRule
	}
	return nil
}

func (u *User) addPassword(password digest) {
	u.noPassword, u.passwords = false, append(u.passwords, password)
}
