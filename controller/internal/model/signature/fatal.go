package signature

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

// vitalParts end k3s when they exit. etcd is not among them: k3s logs its exit on a healthy start too.
const vitalParts = `kubelet|kube-proxy|apiserver|scheduler|(?:cloud-)?controller-manager|containerd|cri-dockerd|flannel`

// fatalLine has the forms in which k3s and the programs inside it give up, whatever the reason.
var fatalLine = regexp.MustCompile(`^(?:` +
	`time="[^"]*" level=(?:fatal |panic |error msg="(?:Shutdown request received: |(?:` + vitalParts + `) exited: ))` + // k3s
	`|F\d{4} \d\d:` + // Kubernetes
	`|\{"level":"(?:fatal|panic)"` + // etcd
	`|panic: |fatal error: )`) // Go

// IsFatal reports whether a line says why k3s is about to exit.
func IsFatal(line []byte) bool { return fatalLine.Match(line) }

// MayPass reports whether a fatal line tells of trouble on another server, which a healthy cluster has now and then.
func MayPass(line string) bool {
	id, known := Match([]byte(line))
	return known && Get(id).Grace > 0 || showsAny(line, "leaderelection lost", "leader election lost", "etcd cluster join failed", "ETCD join failed")
}

// HalfWritten reports whether a fatal line may come of files that an earlier start left unfinished. k3s words
// that differently for each moment of the cut, so with files of etcd's, any line counts that blames nothing else.
func HalfWritten(line string, hasEtcdData bool) bool {
	if id, known := Match([]byte(line)); known {
		return Get(id).Kind.Code == finding.EtcdNoBootstrapData.Code
	}
	return hasEtcdData && line != "" && !partExited.MatchString(line) && !MayPass(line) ||
		showsAny(line, "does not contain any valid", "does not contain a valid", "failed to find any PEM data") // An empty key or certificate.
}

var partExited = regexp.MustCompile(`(?:` + vitalParts + `) exited: `)

func showsAny(line string, fragments ...string) bool {
	return slices.ContainsFunc(fragments, func(fragment string) bool { return containsInOrder(line, fragment) })
}

// words finds the message in a line of k3s's own.
var words = regexp.MustCompile(`^time="[^"]*" level=\w+ msg=("(?:[^"\\]|\\.)*")`)

// Words returns a fatal line without its time and level, so that it reads the same at each exit.
func Words(line string) string {
	if match := words.FindStringSubmatch(line); match != nil {
		line = unquoted(strings.TrimPrefix(unquoted(match[1]), "Shutdown request received: "))
	} else if _, message, isKlog := strings.Cut(line, "] "); isKlog && line[0] == 'F' {
		line = message
	}
	first, _, _ := strings.Cut(strings.TrimPrefix(line, "Error: "), "\n")
	return Line([]byte(first), wordsBytes)
}

// wordsBytes keeps a finding's message to a few lines. Its evidence has the rest.
const wordsBytes = 240

func unquoted(text string) string {
	if plain, err := strconv.Unquote(text); err == nil {
		return plain
	}
	return text
}
