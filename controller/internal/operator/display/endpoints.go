package display

import hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"

// shownAddresses keeps a large cluster's egress to one line. The JSON form has all.
const shownAddresses = 8

// Endpoints is the JSON form of a cluster's addresses. No list is null.
type Endpoints struct {
	API     []string `json:"api"`
	Ingress []string `json:"ingress"`
	Egress  []string `json:"egress"`
}

func endpointsOf(e *hkctlv1.ClusterEndpoints) Endpoints {
	return Endpoints{append([]string{}, e.GetApi()...), append([]string{}, e.GetIngress()...), append([]string{}, e.GetEgress()...)}
}

// Endpoints prints a cluster's addresses after a blank line, if it has any.
func (p *Printer) Endpoints(e *hkctlv1.ClusterEndpoints) {
	var rows [][]Cell
	add := func(name string, addresses []string) {
		if len(addresses) > 0 {
			rows = append(rows, []Cell{{name, Faint}, {Text: Some(addresses, shownAddresses, ", ")}})
		}
	}
	add("API", e.GetApi())
	add("Ingress", e.GetIngress())
	add("Egress", e.GetEgress())
	if len(rows) > 0 {
		p.Blank()
		p.Table("", rows)
	}
}
