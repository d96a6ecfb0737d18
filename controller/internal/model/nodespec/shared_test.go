package nodespec

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// A config whose text changed would be written again on every node.
func FuzzConfigByKeysIsTheWholeConfig(f *testing.F) {
	for _, text := range []string{"", "no", "0644", "a: b\nc: d", "kept\n\n", "\n", " lead", `"; #`, "\u0085\x7f", "\xff", strings.Repeat("long words ", 30)} {
		f.Add("key", text)
		f.Add(text, text)
	}
	f.Fuzz(func(t *testing.T, key, text string) {
		settings := config{key: spec.K3sText(text), "list": spec.K3sList(text, text), "one": spec.K3sText(text)}
		_, pool := settings.yamlFrom(nil, nil)
		settings.add("list", "more")
		settings["one"] = spec.K3sList(text)
		var own entries
		for _, value := range []string{text, text, text + "changed"} {
			var got []byte
			settings.set("own", value)
			if got, own = settings.yamlFrom(pool, own); !bytes.Equal(got, settings.yaml()) {
				t.Errorf("got\n%s\nwant\n%s", got, settings.yaml())
			}
		}
	})
}

func withFile(content string) *spec.Cluster {
	cluster := twoPools()
	cluster.Node.Files = []spec.File{{Path: "/etc/own", Content: content}}
	return cluster
}

func addWorkers(r *hkctlv1.Record, count int) {
	for i := 2; i <= count; i++ {
		n := proto.CloneOf(r.GetNodes()["prod-arm-1"])
		n.Name, n.Server.Id, n.Server.PrivateIp = fmt.Sprint("prod-arm-", i), int64(100+i), fmt.Sprintf("10.0.%d.%d", 1+i/250, i%250)
		r.Nodes[n.GetName()] = n
	}
}

func TestNodesOfAPoolShareOnlyWhatIsTheSame(t *testing.T) {
	r := founded(fresh(t, withFile("old")))
	newer := fresh(t, withFile("new")).GetRevisions()[0]
	newer.Number = 2
	r.Revisions = append(r.Revisions, newer)
	addWorkers(r, 4)
	r.Nodes["prod-arm-3"].Revision = 2
	r.Nodes["prod-arm-4"].NodeGroup = "group"
	var cache Cache
	view := viewOf(t, r)
	for range 2 { // A later node must not have changed an earlier one's.
		for name := range r.GetNodes() {
			if got, alone := cache.Of(view, name), stateOf(t, r, name); !proto.Equal(got, alone) {
				t.Errorf("%s: among others it gets\n%v\nand alone\n%v", name, got, alone)
			}
		}
	}
	if first, second := cache.Of(view, "prod-arm-1").GetFiles()[0], cache.Of(view, "prod-arm-2").GetFiles()[0]; first != second || string(first.GetContent()) != "old" {
		t.Errorf("want one copy of the user's file, got %v and %v", first, second)
	}
}

func TestDigestFollowsAUsersFile(t *testing.T) {
	private := withFile("old")
	private.Node.Files[0].Mode = 0o400
	digests := map[string]bool{}
	for _, cluster := range []*spec.Cluster{withFile("old"), withFile("old"), withFile("new"), private} {
		digests[stateOf(t, fresh(t, cluster), "prod-arm-1").GetDigest()] = true
	}
	if len(digests) != 3 {
		t.Errorf("three different files give %d digests", len(digests))
	}
}

func BenchmarkChangeOfAThousandStates(b *testing.B) {
	r := founded(fresh(b, withFile(strings.Repeat("# a line\n", 10_000))))
	addWorkers(r, 1000)
	views := []*record.View{viewOf(b, r), nil}
	r.Secrets.K3SAgentPassword = "rotated"
	views[1] = viewOf(b, r)
	var cache Cache
	change := func() {
		slices.Reverse(views)
		for name := range r.GetNodes() {
			cache.Of(views[0], name)
		}
	}
	change()
	b.ReportAllocs()
	for b.Loop() {
		change()
	}
}
