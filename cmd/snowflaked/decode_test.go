package main_test

import (
	"fmt"
	"testing"

	"snowflaked/api"
)

const tweet = "1050118621198921728"

func TestDecodeFailsOnlyForAMangledIDOrNone(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.typing("id,name\n"+tweet+",ann\n,bo\n").run("decode").prints(0, tweet).complains(0, "2 line(s) had no ID")
	u.typing("id,name\n"+tweet+",ann\n1.23457E+18,bo\n").run("decode").prints(1, tweet).complains(1, "line 3", "floating-point")
	u.typing("1) \"ann\"\n").run("decode").complains(1, "found no ID of layout twitter")
	u.run("decode").complains(1, "found no ID")
	u.run("decode https://x.com/ann/status/"+tweet+" 5").prints(0, tweet, "\n5  2010")
	u.run("decode 5 ann").complains(1, `argument 2: "ann" is not an ID`)
	u.run("decode 9000000000000000001").complains(0, "from the future")
}

func TestDecodeTakesAPrefixedOrHexadecimalArgument(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	want := u.run("decode", tweet).stdout
	for _, arg := range []string{"ORD" + tweet, " 'ord" + tweet + "',", "ORD-" + tweet, "0xe92c5527c95b000", "0X0E92C5527C95B000", tweet + ".0"} {
		u.run("decode", arg).prints(0, want)
	}
	u.run("decode ORD123").complains(1, `"ORD123" is not an ID`)
	u.run("decode 0x12g").complains(1, "is not an ID")
	u.run("decode 0x8000000000000000").complains(1, "outside the range")
	u.run("decode 0x10000000000000000").complains(1, "outside the range")
}

func TestDecodeReadsItsOwnOutput(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for _, name := range api.LayoutNames() {
		layout, err := api.ParseLayout(name, "", "")
		must(t, err)
		parts, err := layout.Decode(layout.Compose(layout.TickAt(1_780_000_000_000), api.Slot{Worker: 3}, 9))
		must(t, err)
		want := string(parts.AppendJSON(nil)) + "\n"
		text := u.run("decode --layout "+name, parts.ID.String()).prints(0).stdout
		if got := u.typing(want + text).run("decode --json --layout " + name).prints(0).stdout; got != want+want {
			t.Errorf("%s: got %s, want twice %s", name, got, want)
		}
	}
}

func TestLayoutsThatCannotBeServedAreStillRead(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	const (
		discord  = " --epoch 2015-01-01 --layout timestamp:42,worker:5,process:5,increment:12"
		unsigned = " --epoch 0 --layout time:42,worker:10,sequence:12"
		noWorker = " --epoch 0 --layout time:48,sequence:15"
		leading  = " --epoch 0 --layout worker:10,time:41,sequence:12"
		seconds  = " --epoch 0 --tick 1s --layout sign:1,delta-seconds:31,node:19,sequence:13"
	)
	u.run("decode 175928847299117063"+discord).prints(0, "2016-04-30T11:18:25.796Z  worker=1 process=0 increment=7\n")
	u.run("decode --json 175928847299117063"+discord).prints(0, `"unix_ms":1462015105796,"worker":1,"process":0,"increment":7}`)
	u.run("decode 18446744073709551615"+unsigned).prints(0, "18446744073709551615  2109-05-15T07:35:11.103Z  datacenter=0 worker=1023 sequence=4095")
	u.run("bounds --json --from 0"+unsigned).prints(0, `"lowest":"0","highest":"18446744073709551615"`)
	u.run(fmt.Sprint("decode ", 1000<<15|7, noWorker)).prints(0, "00:00:01.000Z", "sequence=7")
	u.run(fmt.Sprint("decode ", int64(60<<32|5<<13|7), seconds)).prints(0, "00:01:00.000Z  node=5 sequence=7")
	u.run("decode 9223372036854775808"+seconds).complains(1, "outside the range")
	u.run("bounds --to 0"+seconds).prints(0, "0\n4294967295\n")

	const first = int64(3<<53 | 1_700_000_000_000<<12)
	u.typing(fmt.Sprint("1,ann,", first)).run("decode"+leading).prints(0, "2023-11-14T22:13:20.000Z  datacenter=0 worker=3")
	u.run("bounds --from 1700000000000 --to 1700000000000 --field worker=3"+leading).prints(0, fmt.Sprintf("%d\n%d\n", first, first+4095))
	u.run("bounds --from 0"+leading).complains(2, "--field worker=0")
	u.run("bounds --from 0 --field worker=1024"+leading).complains(2, "0 to 1023")
	u.run("bounds --from 0 --field worker=1"+unsigned).complains(2, "before its time")

	for _, layout := range []string{discord, unsigned, noWorker, leading, seconds} {
		u.run("serve --standalone"+layout).complains(2, "can be decoded but not served")
		u.run("hold --worker 1"+layout).complains(2, "can be decoded but not served")
	}
}

func TestBoundsTakesEitherEndAlone(t *testing.T) {
	t.Parallel()
	u := newUser(t).with("SNOWFLAKED_LAYOUT=discord")
	u.run("bounds --from 1420070400001").prints(0, "4194304\n9223372036854775807\n")
	u.run("bounds --to 1420070400001").prints(0, "0\n8388607\n").complains(0, "from 2015-01-01T00:00:00.000Z")
	u.run("bounds --to 2014-01-01").complains(2, "outside the layout's time")
	u.run("bounds --from 2100-01-01").complains(2, "outside the layout's time")
	u.run("bounds").complains(2, "--from, --to or both")
}

func TestBoundsOfOneDateAreThatWholeDay(t *testing.T) {
	t.Parallel()
	u := newUser(t).with("SNOWFLAKED_LAYOUT=discord")
	u.run("bounds --from 2015-01-01 --to 2015/1/1").prints(0, fmt.Sprintf("0\n%d\n", 86_400_000<<22-1))
	u.run("bounds --from 2020-01-02+08:00 --to 2020-01-02+08:00").complains(0, "from 2020-01-01T16:00:00.000Z to 2020-01-02T15:59:59.999Z")
	for _, instant := range []string{"2015-01-01t00:00z", "2015-01-01 0:00", " 1420070400000"} {
		u.run("bounds --from", instant, "--to", instant).prints(0, "0\n4194303\n")
	}
	u.run("bounds --from 2015-01-01 --to 2015-01-02").complains(0, "to 2015-01-02T00:00:00.000Z")
}
