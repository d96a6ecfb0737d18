package state

import (
	"encoding/binary"
	"encoding/json"

	"google.golang.org/protobuf/proto"

	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// part is a key in the bucket. Its value ends in a CRC-32, since bbolt checks
// only its own first two pages.
type part string

const (
	desiredPart    part = "desired"
	ledgerPart     part = "ledger"
	essentialsPart part = "essentials"
	eventsPart     part = "events"
)

var allParts = []part{desiredPart, ledgerPart, essentialsPart, eventsPart}

func (s *Store) encode(p part) ([]byte, error) {
	switch p {
	case desiredPart:
		return proto.Marshal(&pb.WatchDesiredResponse{State: s.desired})
	case ledgerPart:
		return json.Marshal(s.ledger)
	case essentialsPart:
		return json.Marshal(s.essentials)
	default:
		events, err := proto.Marshal(&pb.ReportRequest{Events: s.events})
		return append(binary.BigEndian.AppendUint64(nil, s.sequence), events...), err
	}
}

func (s *Store) decode(p part, data []byte) error {
	switch p {
	case desiredPart:
		var held pb.WatchDesiredResponse
		err := proto.Unmarshal(data, &held)
		s.desired = held.GetState()
		return err
	case ledgerPart:
		return json.Unmarshal(data, &s.ledger)
	case essentialsPart:
		return json.Unmarshal(data, &s.essentials)
	default:
		var held pb.ReportRequest
		err := proto.Unmarshal(data[8:], &held)
		s.sequence, s.events = binary.BigEndian.Uint64(data), held.GetEvents()
		return err
	}
}
