package httpd

import (
	"cmp"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"snowflaked/api"
	"snowflaked/daemon/internal/core"
	"snowflaked/daemon/internal/counter"
	"snowflaked/daemon/internal/sequence"
	"snowflaked/daemon/internal/users"
	"snowflaked/registry/record"
)

// soleParameter returns a request's one parameter, or "1" if it has none. It refuses anything else
// in the query or the body, since ignoring that would count by another amount than the client meant.
func soleParameter(r *http.Request, key string) (string, error) {
	const enough = 16
	body, err := io.ReadAll(io.LimitReader(r.Body, enough))
	if text := strings.TrimSpace(string(body)); err != nil || text != "" && text != "{}" {
		return "", api.Refuse(api.BadRequest, "this request takes no body; put ?%s= in the URL", key)
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	switch {
	case err == nil && len(query) == 0:
		return "1", nil
	case err == nil && len(query) == 1 && len(query[key]) == 1:
		return query.Get(key), nil
	}
	return "", api.Refuse(api.BadRequest, "this request takes only the parameter %s, once, not %.40q", key, r.URL.RawQuery)
}

// permittedName returns the name in the path, if the user may run the command on it.
func permittedName(r *http.Request, user *users.User, command string) (string, error) {
	name := r.PathValue("name")
	if refusal := cmp.Or(user.CheckCommand(command), user.CheckName(name), counter.CheckName([]byte(name))); refusal != nil {
		return "", refusal
	}
	return name, nil
}

func (h handlers) nextNumbers(w http.ResponseWriter, r *http.Request, user *users.User) error {
	name, err := permittedName(r, user, "NEXTSEQ")
	if err != nil {
		return err
	}
	text, err := soleParameter(r, "n")
	if err != nil {
		return err
	}
	count, err := core.ParseCount(text)
	if err != nil {
		return err
	}
	done := make(chan struct{})
	order := &sequence.Order{Done: func() { close(done) }}
	if !h.core.Sequences.Place(order, []byte(name), count) {
		select {
		case <-done:
		case <-r.Context().Done():
			return api.Refuse(api.Unavailable, "the connection was closed while waiting for etcd; no number was handed out")
		}
	}
	if order.Refusal != nil {
		return order.Refusal
	}
	replyWithNumbers(w, "numbers", order.Runs)
	return nil
}

func (h handlers) increment(w http.ResponseWriter, r *http.Request, user *users.User) error {
	text, err := soleParameter(r, "by")
	if err != nil {
		return err
	}
	by, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return api.Refuse(api.BadRequest, "by must be a 64-bit integer, not %.40q", text)
	}
	command := user.GrantToAdd(by == 1)
	if r.URL.RawQuery == "" {
		command = "INCR"
	}
	name, err := permittedName(r, user, command)
	if err != nil {
		return err
	}
	ops, err := h.core.Counters.Do(r.Context(), counter.Op{Kind: counter.Add, Key: record.CounterKey{Name: name}, Value: by})
	switch {
	case err != nil && r.Context().Err() != nil: // a client that has closed only its own side still reads this
		return api.Refuse(api.Uncertain, "the connection was closed while waiting for etcd; the write may have been applied")
	case err != nil:
		return err
	case ops[0].Result.Refusal != nil:
		return ops[0].Result.Refusal
	}
	begin(w, http.StatusOK)
	_, _ = io.WriteString(w, `{"value":"`+strconv.FormatInt(ops[0].Result.Value, 10)+"\"}\n")
	return nil
}
