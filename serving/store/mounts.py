"""Finds out whether a folder is on a network file system, where SQLite's locks and shared memory do not hold."""

from pathlib import PurePath

import psutil

# The types as Linux, macOS and the BSDs name them, without "fuse.". The last row has virtual machines' shared folders.
_NETWORKED = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "afs", "ncpfs", "coda", "davfs", "webdav", "sshfs", "curlftpfs"),
    *("ceph", "ceph-fuse", "glusterfs", "lustre", "beegfs", "gpfs", "juicefs", "mfs", "gvfsd-fuse"),
    *("rclone", "s3fs", "goofys", "mountpoint-s3", "gcsfuse", "blobfuse", "blobfuse2"),
    *("9p", "drvfs", "virtiofs", "vboxsf", "vmhgfs", "vmhgfs-fuse", "prl_fs", "grpcfuse", "osxfs", "fakeowner"),
}


def network_file_system(folder: PurePath) -> str | None:
    """Name the kind of network file system that a resolved path is on, if it is on one."""
    if folder.drive.startswith("\\\\"):  # Resolving a path on a mapped drive gives a UNC path too.
        return "SMB"
    # Of two mounts on one folder, the later hides the earlier, and `max` takes the first.
    mounts = (mount for mount in reversed(psutil.disk_partitions(all=True)) if folder.is_relative_to(mount.mountpoint))
    if (mount := max(mounts, key=lambda mount: len(mount.mountpoint), default=None)) is None:
        return None
    if "remote" in mount.opts.split(","):  # Windows says so of a network drive.
        return "SMB"
    kind = str(mount.fstype).removeprefix("fuse.")
    # Some FUSE file systems give no name of their own, but their source is a host's folder or a URL.
    return kind if kind in _NETWORKED or ("fuse" in kind and ":" in mount.device) else None
