package virtual

import (
	"strings"
	"testing"
)

// The nodes of a pool share one copy of a large file, which gRPC sends in pieces.
func TestLargeFileReachesEveryNodeAndFollowsAChange(t *testing.T) {
	inWorld(t, func(w world) {
		for _, last := range []string{"first\n", "other\n"} {
			text := strings.Repeat("a line\n", 30_000) + last
			w.WriteFile("large.txt", text)
			w.Apply(cluster(1, 2, "node: {files: [{path: /etc/large, source: large.txt}, {path: /etc/small, content: small}]}"))
			for _, server := range w.API.Servers() {
				if got, _ := w.machineOf(server.Name).ReadFile("/etc/large"); string(got) != text {
					w.t.Errorf("%s has %d bytes that are not the file", server.Name, len(got))
				}
				w.expectContent(server.Name, "/etc/small", "small")
			}
		}
	})
}
