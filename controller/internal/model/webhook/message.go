package webhook

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Message is what one request tells.
type Message struct {
	Cluster, ClusterID string
	Notices            []*hkctlv1.Notice
	// Missed counts earlier notices that were dropped.
	Missed uint32
}

// Encode returns a request's JSON body, and how many of the notices fit in it: at least one.
func (m Message) Encode(format spec.WebhookFormat) (body []byte, taken int) {
	switch format {
	case spec.FormatSlack:
		text, taken := m.chat(slackLimit, slackEscapes())
		return encode(slackBody{Text: text}), taken
	case spec.FormatDiscord:
		text, taken := m.chat(discordLimit, strings.NewReplacer())
		return encode(discordBody{Content: text, Flags: suppressEmbeds, AllowedMentions: mentions{Parse: []string{}}}), taken
	default:
		return encode(m.document()), len(m.Notices)
	}
}

func encode[Body slackBody | discordBody | document](body Body) []byte {
	data, _ := json.Marshal(body) // None of these types can fail.
	return data
}

// document is the plain JSON form. Scripts rely on its fields.
type document struct {
	Version   int     `json:"version"`
	Cluster   string  `json:"cluster"`
	ClusterID string  `json:"cluster_id"`
	Title     string  `json:"title"`
	Events    []event `json:"events"`
	Missed    uint32  `json:"missed,omitzero"`
}

type event struct {
	ID        string    `json:"id"`
	Time      time.Time `json:"time"`
	Kind      string    `json:"kind"`
	Severity  string    `json:"severity"`
	Code      string    `json:"code,omitzero"`
	Message   string    `json:"message"`
	Fix       string    `json:"fix,omitzero"`
	Evidence  []string  `json:"evidence,omitzero"`
	Addon     string    `json:"addon,omitzero"`
	Nodes     []string  `json:"nodes,omitzero"`
	NodeCount uint32    `json:"node_count,omitzero"`
	Flapping  bool      `json:"flapping,omitzero"`
}

func (m Message) document() document {
	d := document{Version: 1, Cluster: m.Cluster, ClusterID: m.ClusterID, Title: m.title(m.Notices), Missed: m.Missed}
	for _, n := range m.Notices {
		f := n.GetFinding()
		d.Events = append(d.Events, event{
			ID: fmt.Sprintf("%s-%d", m.ClusterID, n.GetSequence()), Time: n.GetTime().AsTime().Truncate(time.Second),
			Kind: word(n.GetKind().String(), "NOTICE_KIND_"), Severity: word(f.GetSeverity().String(), "SEVERITY_"),
			Code: f.GetCode(), Message: f.GetMessage(), Fix: f.GetFix(), Evidence: f.GetEvidence(), Addon: f.GetAddon(),
			Nodes: n.GetNodes(), NodeCount: n.GetNodeCount(), Flapping: n.GetFlapping(),
		})
	}
	return d
}

func word(constant, prefix string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(constant, prefix)), "_", "-")
}

// label says what a notice is, such as "error" or "rollout finished".
func label(n *hkctlv1.Notice) string {
	if n.GetKind() == hkctlv1.NoticeKind_NOTICE_KIND_RAISED {
		return word(n.GetFinding().GetSeverity().String(), "SEVERITY_")
	}
	return strings.ReplaceAll(word(n.GetKind().String(), "NOTICE_KIND_"), "-", " ")
}

// title has only hkctl's own words and the cluster's name, so it needs no escaping.
func (m Message) title(notices []*hkctlv1.Notice) string {
	title := "Cluster " + m.Cluster + ": " + strings.TrimSpace(label(notices[0])+" "+notices[0].GetFinding().GetCode())
	if count := notices[0].GetNodeCount(); count > 1 {
		title += fmt.Sprintf(" on %d nodes", count)
	}
	if len(notices) > 1 {
		title += fmt.Sprintf(", and %d more", len(notices)-1)
	}
	return title
}
