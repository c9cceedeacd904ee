package etcdconn

var ChooseEtcd = chooseEtcd

// ReplaceToken does what a new login does, and returns whether the new token counts as accepted.
func (c *Conn) ReplaceToken() (accepted func() bool) {
	fresh := &token{}
	c.members.Load().all[0].login.token.Store(fresh)
	return func() bool { return !fresh.acceptedAt.get().IsZero() }
}
