// Package grafana holds the dashboard, snowflaked.json, and the tests of it and of the alert rules.
package grafana
