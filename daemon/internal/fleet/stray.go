package fleet

import (
	"fmt"
	"strings"

	"snowflaked/api"
)

// StrayWarning names the URLs of --etcd that belong to another etcd, or is "" if none does.
func StrayWarning(etcd *api.EtcdStatus) string {
	if etcd == nil {
		return ""
	}
	var strays []string
	for _, member := range etcd.Members {
		if member.OtherEtcd {
			strays = append(strays, fmt.Sprintf("%s is not used (%s)", member.URL, member.Error))
		}
	}
	if len(strays) == 0 {
		return ""
	}
	return strings.Join(strays, ", ") + "; stop it and add it to the right etcd as a new member, or take it out of --etcd"
}
