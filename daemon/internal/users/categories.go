package users

import (
	"slices"
	"strings"
)

// categories gives the members of each of Redis's categories, with snowflaked's own commands last.
// A command that is in none is an operator's.
var categories = map[string][]string{
	"READ": strings.Fields("DBSIZE EXISTS GET MGET PTTL SCAN STRLEN TTL TYPE  COUNTERS DECODE MEMBERS SEQUENCES SLOTS STATUS WHOIS"),
	"WRITE": strings.Fields(`DECR DECRBY DEL EXPIRE EXPIREAT GETSET INCR INCRBY PERSIST PEXPIRE PEXPIREAT PSETEX RENAME SET SETEX SETNX UNLINK
		NEXTID NEXTRUNS NEXTSEQ SEQFLOOR`),
	"KEYSPACE": strings.Fields("DBSIZE DEL EXISTS EXPIRE EXPIREAT PERSIST PEXPIRE PEXPIREAT PTTL RENAME SCAN TTL TYPE UNLINK  COUNTERS SEQUENCES"),
	"STRING":   strings.Fields("DECR DECRBY GET GETSET INCR INCRBY MGET PSETEX SET SETEX SETNX STRLEN"),
	"FAST": strings.Fields(`DBSIZE DECR DECRBY EXISTS EXPIRE EXPIREAT GET GETSET INCR INCRBY MGET MULTI PERSIST PEXPIRE PEXPIREAT PTTL SETNX STRLEN
		TTL TYPE UNLINK WATCH  DECODE NEXTID NEXTRUNS NEXTSEQ`),
	"SLOW":        strings.Fields("CLIENT|LIST DEL EXEC INFO PSETEX RENAME SCAN SET SETEX  COUNTERS MEMBERS SEQFLOOR SEQUENCES SLOTS STATUS WHOIS"),
	"TRANSACTION": strings.Fields("EXEC MULTI WATCH"),
	"CONNECTION":  {"CLIENT|LIST"},
	"ADMIN":       {"CLIENT|LIST"},
	"DANGEROUS":   {"CLIENT|LIST", "INFO", "MEMBERS", "SLOTS", "STATUS", "WHOIS"},
}

// covers reports whether a rule for a category speaks of a command.
// An operator's command is hard to grant by accident, and easy to withdraw.
func covers(category, command string, granting bool) bool {
	if category == "ALL" || slices.Contains(categories[category], command) {
		return true
	}
	if slices.Contains(categories["FAST"], command) || slices.Contains(categories["SLOW"], command) {
		return false
	}
	return category == "ADMIN" || !granting && slices.Contains([]string{"DANGEROUS", "READ", "WRITE", "SLOW"}, category)
}

// onlyInRedis is the categories and commands that a rule may withdraw although snowflaked lacks them.
// Any other name may be a misspelling, and passing over it would leave a command granted.
var onlyInRedis = strings.Fields(strings.ToUpper(`
	@set @sortedset @list @hash @bitmap @hyperloglog @geo @stream @pubsub @blocking @scripting
	@bloom @cms @cuckoo @json @search @tdigest @timeseries @topk
	acl append asking bgrewriteaof bgsave bitcount bitfield bitfield_ro bitop bitpos blmove blmpop blpop brpop brpoplpush bzmpop bzpopmax bzpopmin
	client cluster command config copy debug dump eval eval_ro evalsha evalsha_ro expiretime failover fcall fcall_ro flushall flushdb function
	geoadd geodist geohash geopos georadius georadius_ro georadiusbymember georadiusbymember_ro geosearch geosearchstore getbit getdel getex getrange
	hdel hexists hexpire hexpireat hexpiretime hget hgetall hgetdel hgetex hincrby hincrbyfloat hkeys hlen hmget hmset host: hpersist hpexpire
	hpexpireat hpexpiretime hpttl hrandfield hscan hset hsetex hsetnx hstrlen httl hvals incrbyfloat keys lastsave latency lcs lindex linsert llen
	lmove lmpop lolwut lpop lpos lpush lpushx lrange lrem lset ltrim memory migrate module monitor move mset msetnx object pexpiretime
	pfadd pfcount pfdebug pfmerge pfselftest post psubscribe psync publish pubsub punsubscribe randomkey readonly readwrite renamenx replconf
	replicaof restore restore-asking role rpop rpoplpush rpush rpushx sadd save scard script sdiff sdiffstore setbit setrange shutdown sinter
	sintercard sinterstore sismember slaveof slowlog smembers smismember smove sort sort_ro spop spublish srandmember srem sscan ssubscribe stralgo
	subscribe substr sunion sunionstore sunsubscribe swapdb sync time touch unsubscribe wait waitaof xack xadd xautoclaim xclaim xdel xgroup xinfo
	xlen xpending xrange xread xreadgroup xrevrange xsetid xtrim zadd zcard zcount zdiff zdiffstore zincrby zinter zintercard zinterstore zlexcount
	zmpop zmscore zpopmax zpopmin zrandmember zrange zrangebylex zrangebyscore zrangestore zrank zrem zremrangebylex zremrangebyrank
	zremrangebyscore zrevrange zrevrangebylex zrevrangebyscore zrevrank zscan zscore zunion zunionstore`))
