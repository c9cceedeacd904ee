// Package httpd serves IDs, the status and metrics over HTTP.
package httpd

import (
	"encoding/json"
	"io"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/internal/core"
)

type handlers struct{ core *core.Core }

// Monitoring serves /metrics and /healthz and nothing else, so it can face the network.
func Monitoring(core *core.Core) *http.ServeMux {
	h, mux := handlers{core}, http.NewServeMux()
	const maxScrapes = 8
	mux.Handle("GET /metrics", promhttp.HandlerFor(core.Metrics, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	mux.HandleFunc("GET /healthz", h.health)
	return mux
}

// API serves everything. It is for the Unix socket.
func API(core *core.Core) http.Handler {
	h, mux := handlers{core}, Monitoring(core)
	mux.HandleFunc("GET /v1/status", func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, core.Status()) })
	mux.Handle("GET /v1/id", h.operation(h.id))
	mux.Handle("GET /v1/ids", h.operation(h.ids))
	mux.Handle("GET /v1/decode/{id}", h.operation(h.decode))
	mux.Handle("GET /v1/slots", h.operation(h.slots))
	return mux
}

type health struct {
	State api.State `json:"state"`
}

func begin(w http.ResponseWriter, code int) {
	header := w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("Cache-Control", "no-store") // a cached ID would be a duplicate
	w.WriteHeader(code)
}

// A failed write means that the client has gone, so none is checked.
func reply[Body api.Status | api.Parts | []api.SlotInfo | *api.Refusal | health](w http.ResponseWriter, code int, body Body) {
	begin(w, code)
	_ = json.NewEncoder(w).Encode(body)
}

func (h handlers) operation(serve func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		refusal := h.core.Fault
		if refusal == nil {
			err := serve(w, r)
			if err == nil {
				return
			}
			refusal = api.AsRefusal(err)
		}
		h.core.Metrics.Refused(refusal.Code, 1)
		if refusal.Code == api.BadRequest {
			reply(w, http.StatusBadRequest, refusal)
		} else {
			reply(w, http.StatusServiceUnavailable, refusal)
		}
	}
}

func (h handlers) health(w http.ResponseWriter, _ *http.Request) {
	status := h.core.Status()
	if status.State != api.Refusing {
		reply(w, http.StatusOK, health{status.State})
		return
	}
	// The cause names paths and hosts, and this can be reached from the network.
	reply(w, http.StatusServiceUnavailable, api.Refuse(api.ParseRefusal(status.Reason).Code, "not issuing; for the cause run: snowflaked status"))
}

func (h handlers) id(w http.ResponseWriter, r *http.Request) error {
	runs, err := h.core.Issuer.Draw(r.Context(), 1)
	if err != nil {
		return err
	}
	begin(w, http.StatusOK)
	_, _ = w.Write(append(strconv.AppendInt([]byte(`{"id":"`), int64(runs[0].First), 10), "\"}\n"...))
	return nil
}

func (h handlers) ids(w http.ResponseWriter, r *http.Request) error {
	count, err := core.ParseCount(r.URL.Query().Get("n"))
	if err != nil {
		return err
	}
	runs, err := h.core.Issuer.Draw(r.Context(), count)
	if err != nil {
		return err
	}
	begin(w, http.StatusOK)
	_, _ = io.WriteString(w, `{"ids":["`+runs[0].Take(1).First.String()+`"`)
	if resp.WriteRuns(w, runs, resp.AsJSON) == nil {
		_, _ = io.WriteString(w, "]}\n")
	}
	return nil
}

func (h handlers) decode(w http.ResponseWriter, r *http.Request) error {
	parts, err := h.core.Decode(r.PathValue("id"))
	if err == nil {
		reply(w, http.StatusOK, parts)
	}
	return err
}

func (h handlers) slots(w http.ResponseWriter, r *http.Request) error {
	fleet, err := h.core.Fleet(r.Context())
	if err == nil {
		reply(w, http.StatusOK, fleet.Slots)
	}
	return err
}
