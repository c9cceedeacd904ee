package respd

import (
	"context"
	"encoding/json"
	"strings"

	"snowflaked/api"
	"snowflaked/daemon/internal/core"
)

// hold is HOLD json.
func hold(ctx context.Context, core *core.Core, args []string) (api.Held, error) {
	return answerHolds(ctx, core, args[0], core.Operator.Hold)
}

// unhold is UNHOLD json.
func unhold(ctx context.Context, core *core.Core, args []string) (api.Unheld, error) {
	return answerHolds(ctx, core, args[0], core.Operator.Unhold)
}

func answerHolds[Request api.HoldRequest | api.UnholdRequest, Reply api.Held | api.Unheld](
	ctx context.Context, core *core.Core, text string, act func(context.Context, Request) (Reply, error),
) (reply Reply, err error) {
	var request Request
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields() // a misspelt range would mean every slot
	if err := decoder.Decode(&request); err != nil {
		return reply, api.Refuse(api.BadRequest, "the request is not what snowflaked hold or unhold sends: %.200v", err)
	}
	err = core.Listing(ctx, func() error {
		reply, err = act(ctx, request)
		return err
	})
	return reply, err
}
