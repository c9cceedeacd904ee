package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/pflag"
)

// version is set by the packaging.
var version string

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return cmp.Or(version, "devel")
}

type buildInfo struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func defineVersion(flags *pflag.FlagSet) action {
	asJSON := jsonFlag(flags)
	return func(context.Context, []string) error {
		info := buildInfo{buildVersion(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		if *asJSON {
			return json.NewEncoder(os.Stdout).Encode(info)
		}
		_, err := fmt.Printf("snowflaked %s (%s, %s)\n", info.Version, info.Go, info.Platform)
		return err
	}
}
