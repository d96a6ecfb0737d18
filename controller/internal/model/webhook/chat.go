package webhook

import (
	"fmt"
	"strings"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// The limits are in characters. Bytes are counted here, which are never fewer.
const (
	// Slack splits a longer text into several messages, in the middle of a code block.
	slackLimit = 4000
	// Discord refuses a longer one.
	discordLimit = 2000

	// suppressEmbeds keeps Discord from fetching a link in a log line.
	suppressEmbeds = 1 << 2
	namedNodes     = 10
	fence          = "\n```"
)

type slackBody struct {
	Text        string `json:"text"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`
}

type discordBody struct {
	Content         string   `json:"content"`
	Flags           int      `json:"flags"`
	AllowedMentions mentions `json:"allowed_mentions"`
}

type mentions struct {
	Parse []string `json:"parse"`
}

// slackEscapes disarm <!channel> and <url|label>, which work even in a code block.
func slackEscapes() *strings.Replacer {
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
}

// chat puts as many notices as fit in a code block, where no markup counts.
func (m Message) chat(limit int, escapes *strings.Replacer) (text string, taken int) {
	// Nothing may close the block. Services that copy Slack's form ping on a bare @all, so a zero-width space follows each @.
	inert := strings.NewReplacer("``", "''", "@", "@\u200b")
	room := limit - len(m.title(m.Notices)) - 2*len(fence)
	var block string
	if m.Missed > 0 {
		block = fmt.Sprintf("\n%d earlier notices were dropped while this webhook failed.\n", m.Missed)
	}
	for _, n := range m.Notices {
		next := escapes.Replace(inert.Replace("\n" + paragraph(n)))
		if taken > 0 {
			next = "\n" + next
		}
		if len(block)+len(next) > room {
			if taken > 0 {
				break
			}
			next = shorten(next, room-len(block))
		}
		block, taken = block+next, taken+1
	}
	return m.title(m.Notices[:taken]) + fence + block + fence, taken
}

// shorten cuts neither a character nor an escape in two.
func shorten(text string, limit int) string {
	const mark = "..."
	text = strings.ToValidUTF8(text[:limit-len(mark)], "")
	if open := strings.LastIndexByte(text, '&'); open >= 0 && len(text)-open < len("&amp;") && !strings.Contains(text[open:], ";") {
		text = text[:open]
	}
	return text + mark
}

// paragraph has the evidence last, which is the first to go if it is too long.
func paragraph(n *hkctlv1.Notice) string {
	f := n.GetFinding()
	head := strings.TrimSpace(strings.ToUpper(label(n))+" "+f.GetCode()) + n.GetTime().AsTime().Format(" at 15:04:05 UTC")
	lines := []string{head, f.GetMessage()}
	if n.GetKind() == hkctlv1.NoticeKind_NOTICE_KIND_CLEARED {
		lines[1] = "no longer so: " + f.GetMessage()
	}
	if f.GetFix() != "" {
		lines = append(lines, "Fix: "+f.GetFix())
	}
	if named := n.GetNodes()[:min(len(n.GetNodes()), namedNodes)]; len(named) > 1 || len(named) == 1 && !strings.Contains(f.GetMessage(), named[0]) {
		line := "Nodes: " + strings.Join(named, ", ")
		if more := int(n.GetNodeCount()) - len(named); more > 0 {
			line += fmt.Sprintf(" and %d more", more)
		}
		lines = append(lines, line)
	}
	if n.GetFlapping() {
		lines = append(lines, "It keeps coming back, so nothing more is sent until it has stayed away.")
	}
	for _, line := range f.GetEvidence() {
		lines = append(lines, "| "+line)
	}
	return strings.Join(lines, "\n")
}
