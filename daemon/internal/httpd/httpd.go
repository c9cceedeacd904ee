// Package httpd serves IDs, counters, sequences, the status and metrics over HTTP.
package httpd

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"snowflaked/api"
	"snowflaked/api/resp"
	"snowflaked/daemon/internal/core"
	"snowflaked/daemon/internal/users"
)

type handlers struct {
	core  *core.Core
	users *users.File
}

// Monitoring serves /metrics and /healthz and nothing else, so it can face the network.
func Monitoring(core *core.Core) *http.ServeMux {
	h, mux := handlers{core: core}, http.NewServeMux()
	mux.Handle("GET /metrics", oneAtATime(promhttp.HandlerFor(core.Metrics, promhttp.HandlerOpts{})))
	mux.HandleFunc("GET /healthz", h.health)
	return mux
}

// oneAtATime bounds a handler's processors and memory. It sends afterwards, so a client that does not read holds up no other.
func oneAtATime(handler http.Handler) http.HandlerFunc {
	var turn sync.Mutex
	return func(w http.ResponseWriter, r *http.Request) {
		held := &heldBody{ResponseWriter: w}
		func() {
			turn.Lock()
			defer turn.Unlock()
			if r.Context().Err() == nil {
				handler.ServeHTTP(held, r)
			}
		}()
		_, _ = held.body.WriteTo(w)
	}
}

type heldBody struct {
	http.ResponseWriter
	body bytes.Buffer
}

func (h *heldBody) Write(data []byte) (int, error) { return h.body.Write(data) }

// API serves everything. It is for the Unix socket. With a nil file, every client may do everything.
func API(core *core.Core, file *users.File) http.Handler {
	h, mux := handlers{core: core, users: file}, Monitoring(core)
	mux.HandleFunc("GET /v1/status", func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, core.Status()) })
	mux.Handle("GET /v1/id", h.operation(as("NEXTID", h.id)))
	mux.Handle("GET /v1/ids", h.operation(as("NEXTID", h.ids)))
	mux.Handle("GET /v1/decode/{id}", h.operation(as("DECODE", h.decode)))
	mux.Handle("GET /v1/whois/{id}", h.operation(as("WHOIS", h.whois)))
	mux.Handle("GET /v1/slots", h.operation(as("SLOTS", h.slots)))
	mux.Handle("POST /v1/sequences/{name}/next", h.operation(h.nextNumbers))
	mux.Handle("POST /v1/counters/{name}/incr", h.operation(h.increment))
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
func reply[Body api.Status | api.Parts | api.Origin | []api.FleetRow | *api.Refusal | health](w http.ResponseWriter, code int, body Body) {
	begin(w, code)
	_ = json.NewEncoder(w).Encode(body)
}

// operation answers a request, or returns why not. It must check the user's grants.
type operation func(http.ResponseWriter, *http.Request, *users.User) error

// as makes an operation that needs the same grant as a command of the ID socket.
func as(command string, serve func(http.ResponseWriter, *http.Request) error) operation {
	return func(w http.ResponseWriter, r *http.Request, user *users.User) error {
		if refusal := user.CheckCommand(command); refusal != nil {
			return refusal
		}
		return serve(w, r)
	}
}

func (h handlers) operation(serve operation) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		user, refusal := h.identify(r)
		if refusal = cmp.Or(h.core.Fault, refusal); refusal != nil {
			h.refuse(w, refusal)
			return
		}
		keepingPlace(r, func() {
			if err := serve(w, r, user); err != nil {
				h.refuse(w, api.AsRefusal(err))
			}
		})
	}
}

func (h handlers) identify(r *http.Request) (*users.User, *api.Refusal) {
	var credentials *users.Credentials
	failure := users.ErrNoLogin
	if name, password, given := r.BasicAuth(); given {
		credentials, failure = users.NewCredentials(cmp.Or(name, users.DefaultName), []byte(password)), users.ErrWrongPassword
	}
	if user := h.users.Table().Identify(credentials, users.Local); user != nil {
		return user, nil
	}
	if credentials != nil {
		time.Sleep(users.FailedLoginDelay)
	}
	return nil, failure
}

func (h handlers) refuse(w http.ResponseWriter, refusal *api.Refusal) {
	h.core.Metrics.Refused(refusal.Code, 1)
	switch refusal.Code {
	case api.BadRequest:
		reply(w, http.StatusBadRequest, refusal)
	case api.NoAuth, api.WrongPass:
		w.Header().Set("WWW-Authenticate", `Basic realm="snowflaked", charset="UTF-8"`)
		reply(w, http.StatusUnauthorized, refusal)
	case api.NoPerm:
		reply(w, http.StatusForbidden, refusal)
	default:
		reply(w, http.StatusServiceUnavailable, refusal)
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
	replyWithNumbers(w, "ids", runs)
	return nil
}

// replyWithNumbers writes an object with one array of strings, a piece at a time.
func replyWithNumbers(w http.ResponseWriter, field string, runs []api.Run) {
	begin(w, http.StatusOK)
	_, _ = io.WriteString(w, `{"`+field+`":["`+runs[0].Take(1).First.String()+`"`)
	if resp.WriteRuns(w, runs, resp.AsJSON) == nil {
		_, _ = io.WriteString(w, "]}\n")
	}
}

func (h handlers) decode(w http.ResponseWriter, r *http.Request) error {
	parts, err := h.core.Decode(r.PathValue("id"))
	if err == nil {
		reply(w, http.StatusOK, parts)
	}
	return err
}

func (h handlers) whois(w http.ResponseWriter, r *http.Request) error {
	origin, err := h.core.Whois(r.Context(), r.PathValue("id"))
	if err == nil {
		reply(w, http.StatusOK, origin)
	}
	return err
}

func (h handlers) slots(w http.ResponseWriter, r *http.Request) error {
	fleet, err := h.core.Fleet(r.Context())
	if err == nil {
		reply(w, http.StatusOK, fleet.Rows())
	}
	return err
}
