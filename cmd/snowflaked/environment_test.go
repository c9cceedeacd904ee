package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func prefixFromEnvironment() (string, error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	prefix := flags.String("etcd-prefix", "/default", "")
	err := readEnvironment(flags)
	return *prefix, err
}

func TestAVariableCountsHoweverItsNameIsTyped(t *testing.T) {
	for _, name := range []string{
		"snowflaked_etcd_prefix", "SNOWFLAKED_ETCD-PREFIX", "SNOWFLAKED_ETCD_PREFIX ", "\ufeffSNOWFLAKED_ETCD_PREFIX", "export SNOWFLAKED_ETCD_PREFIX",
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, " '/orders'\r")
			if prefix, err := prefixFromEnvironment(); prefix != "/orders" || err != nil {
				t.Errorf("got %q, %v", prefix, err)
			}
		})
	}
}

func TestTwoSpellingsOfAVariableMustAgree(t *testing.T) {
	t.Setenv("SNOWFLAKED_ETCD_PREFIX", "/orders")
	t.Setenv("snowflaked_etcd_prefix", "/orders")
	if prefix, err := prefixFromEnvironment(); prefix != "/orders" || err != nil {
		t.Errorf("got %q, %v", prefix, err)
	}
	t.Setenv("snowflaked_etcd_prefix", "/billing")
	if _, err := prefixFromEnvironment(); err == nil || !strings.Contains(err.Error(), `"snowflaked_etcd_prefix"`) {
		t.Errorf("got %v", err)
	}
}
