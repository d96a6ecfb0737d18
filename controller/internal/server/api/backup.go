package api

import (
	"cmp"
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/adapter/store"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

type backupService struct {
	hkctlv1.UnimplementedBackupServiceServer
	Server
}

func (s *backupService) BackupKey(ctx context.Context, _ *hkctlv1.BackupKeyRequest) (*hkctlv1.BackupKeyResponse, error) {
	key, err := s.Backups.Key(ctx)
	if err != nil {
		return nil, err
	}
	return &hkctlv1.BackupKeyResponse{Key: key.String(), EarlierKeys: s.Store.View().GetSecrets().GetEarlierBackupKeys()}, nil
}

func (s *backupService) CreateBackup(ctx context.Context, in *hkctlv1.CreateBackupRequest) (*hkctlv1.CreateBackupResponse, error) {
	kind := archive.Kind(in.GetKind())
	if !kind.Expires() {
		kind = archive.Manual
	}
	made, err := s.Backups.Create(ctx, callerOf(ctx).name, kind)
	if errors.Is(err, store.ErrReadOnly) || err != nil && !s.Observed.Standing().Active {
		return nil, status.Error(codes.Unavailable, "this controller stopped being the active one while it made the backup")
	} else if err != nil {
		return nil, err
	}
	reply := &hkctlv1.CreateBackupResponse{Backup: made}
	if err := s.Backups.CopyToWorkers(ctx); err != nil {
		reply.Findings = finding.List{finding.BackupOverdue.Newf("%v", err)}
	}
	stored, err := s.Backups.Upload(ctx, made.GetName())
	reply.Backup, reply.Findings = cmp.Or(stored, made), append(reply.Findings, s.bucketFindings(err)...)
	return reply, nil
}

func (s *backupService) VerifyBackup(ctx context.Context, in *hkctlv1.VerifyBackupRequest) (*hkctlv1.VerifyBackupResponse, error) {
	copies, err := s.Backups.Verify(ctx, in.GetName())
	for _, checked := range copies {
		checked.Fault = s.Redactor.Text(checked.GetFault())
	}
	return &hkctlv1.VerifyBackupResponse{Copies: copies}, err
}

func (s *backupService) CollectBackups(ctx context.Context, _ *hkctlv1.CollectBackupsRequest) (*hkctlv1.CollectBackupsResponse, error) {
	return s.Recovery.Collect(ctx)
}

func (s *backupService) bucketFindings(err error) finding.List {
	var found finding.List
	for _, f := range finding.Explain(err, finding.BucketFailing) {
		found = append(found, s.Redactor.Finding(f))
	}
	return found
}

func (s *backupService) ListBackups(ctx context.Context, _ *hkctlv1.ListBackupsRequest) (*hkctlv1.ListBackupsResponse, error) {
	backups, err := s.Backups.List(ctx)
	return &hkctlv1.ListBackupsResponse{Backups: backups, Findings: s.bucketFindings(err)}, nil
}

func (s *backupService) ReadBackup(in *hkctlv1.ReadBackupRequest, stream grpc.ServerStreamingServer[hkctlv1.ReadBackupResponse]) error {
	content, err := s.Backups.Open(stream.Context(), in.GetName())
	if err != nil {
		return err
	}
	defer content.Close()
	actor := callerOf(stream.Context()).name
	s.Events.Auditf(actor, "backup-downloaded", "", "%s downloaded the backup %s", actor, in.GetName())
	for {
		chunk := make([]byte, chunkBytes)
		n, err := content.Read(chunk)
		if n > 0 {
			if err := stream.Send(&hkctlv1.ReadBackupResponse{Chunk: chunk[:n]}); err != nil {
				return err
			}
		}
		if err != nil {
			return except(err, io.EOF)
		}
	}
}

func (s *backupService) DeleteBackup(ctx context.Context, in *hkctlv1.DeleteBackupRequest) (*hkctlv1.DeleteBackupResponse, error) {
	return &hkctlv1.DeleteBackupResponse{}, s.Backups.Delete(ctx, callerOf(ctx).name, in.GetName())
}

func (s *backupService) Recover(ctx context.Context, in *hkctlv1.RecoverRequest) (*hkctlv1.RecoverResponse, error) {
	return s.Recovery.Begin(ctx, callerOf(ctx).name, in)
}

func (s *backupService) OfferRecord(ctx context.Context, _ *hkctlv1.OfferRecordRequest) (*hkctlv1.OfferRecordResponse, error) {
	offered, err := s.Recovery.Offer(ctx)
	return &hkctlv1.OfferRecordResponse{Record: offered}, err
}

func (s *backupService) Yield(ctx context.Context, in *hkctlv1.YieldRequest) (*hkctlv1.YieldResponse, error) {
	return &hkctlv1.YieldResponse{}, s.Recovery.Yield(ctx, callerOf(ctx).name, in.GetRecord())
}
