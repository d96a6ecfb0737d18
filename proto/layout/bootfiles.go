package layout

import (
	"encoding/json"

	"github.com/hkctl/hkctl/proto/version"
)

// BootFormat is the version of Join, Claim and Member. Fields may be added
// without raising it, since an agent in an old snapshot must read new user data.
const BootFormat = 1

// Format is the version field of a boot file.
type Format struct {
	Version int `json:"version"`
}

func (f Format) format() int { return f.Version }

// BootFile is Join, Claim or Member.
type BootFile interface{ format() int }

// Join is all that a new server knows of its cluster.
type Join struct {
	Format
	// Controllers are host:port, in the order to try them.
	Controllers []string `json:"controllers"`
	// CA is the cluster's CA certificate in PEM.
	CA    string `json:"ca"`
	Token string `json:"token"`
	// Gateway is the default route of a server with no public address.
	Gateway string `json:"gateway,omitempty"`
	// Invited marks a machine that joined by invitation, and so can leave. Its token is spent, and not kept.
	Invited bool `json:"invited,omitempty"`
}

// Claim lets the first controller prove itself to hkctl, and hkctl to it. All is PEM.
type Claim struct {
	Format
	CA          string `json:"ca"`
	Certificate string `json:"certificate"`
	Key         string `json:"key"`
}

// Member tells a controller which node it runs on.
type Member struct {
	Format
	Cluster string `json:"cluster"`
	Node    string `json:"node"`
}

// Parse reads a boot file, of this format or an older one.
func Parse[F BootFile](data []byte) (F, error) {
	var file F
	// The version comes first, since a newer format may have another shape.
	var head Format
	if err := json.Unmarshal(data, &head); err != nil {
		return file, err
	}
	format := version.Format{Of: "it", Newest: BootFormat, IfNewer: "build a newer image", IfNone: "replace the server"}
	if err := format.Check(head.format()); err != nil {
		return file, err
	}
	err := json.Unmarshal(data, &file)
	return file, err
}
