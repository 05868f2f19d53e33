"""What HTCondor's starter calls, as the job's user: a file of requests comes in, and a file of results goes out."""

from __future__ import annotations

import argparse
import codecs
import json
import os
import re
import time
from pathlib import Path

from . import keys
from .errors import STORE_KEYS, TransferError, UnreachableError
from .store import Store
from .transfers import Transfers

# In seconds. A job that is held for its output must run again, so an upload waits for longer.
DOWNLOAD_PATIENCE, UPLOAD_PATIENCE = 600, 3600
STRING = rb'"((?:[^"\\]|\\.)*)"'


def requests(ads: bytes) -> list[tuple[str, Path]]:
    """Each ad's URL and file. A ClassAd's strings have the escapes of C."""
    values: dict[bytes, list[str]] = {b"url": [], b"localfilename": []}
    for name, text in re.findall(rb"(\w+)\s*=\s*" + STRING, ads):
        values.get(name.lower(), []).append(os.fsdecode(codecs.decode(text, "unicode_escape").encode("latin-1")))
    return [(url, Path(values[b"localfilename"][place])) for place, url in enumerate(values[b"url"])]


def literal(value: object) -> str:
    if not isinstance(value, str):
        return str(value).lower()
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda found: f"\\{ord(found[0]):03o}", value) + '"'


def stored_keys(job_ad: Path) -> keys.Keys:
    """They came with the job's inputs, or else the worker shares the folder that they are in."""
    file = job_ad.with_name(keys.FILE_NAME)
    try:
        if not file.exists() and (named := re.search(rb'(?mi)^S3KeysFile = "(.*)"$', job_ad.read_bytes())):
            file = Path(os.fsdecode(named[1]))
        return keys.parse(file.read_bytes())
    except OSError as error:
        raise TransferError(f"Your keys cannot be read from {file}: {error.strerror}. {STORE_KEYS}") from None
    except TransferError:
        raise TransferError(f"{file} does not hold a pair of keys. {STORE_KEYS}") from None


def main() -> int:
    parser = argparse.ArgumentParser()
    for option in ("-store", "-infile", "-outfile"):
        parser.add_argument(option, type=Path, required=True)
    parser.add_argument("-upload", action="store_true")
    given = parser.parse_args()
    job_ad = Path(os.environ["_CONDOR_JOB_AD"])
    transfers, failed, results = None, False, []
    for url, file in requests(given.infile.read_bytes()):
        result: dict[str, object] = {
            "TransferUrl": url,
            "TransferFileName": file.name,
            "TransferProtocol": "s3",
            "TransferType": "upload" if given.upload else "download",
            "TransferStartTime": int(time.time()),
        }
        try:
            if not transfers:
                store = Store(stored_keys(job_ad), **json.loads(given.store.read_bytes()))
                transfers = Transfers(store, UPLOAD_PATIENCE if given.upload else DOWNLOAD_PATIENCE)
            if not given.upload:
                size = transfers.download(url, file)
            else:  # A job may ask for its whole sandbox, and others may read the bucket.
                size = 0 if file.name == keys.FILE_NAME else transfers.upload(file, url)
        except TransferError as error:
            if not failed:  # HTCondor would put every failure into the reason for the hold.
                results.append(result | {"TransferSuccess": False, "TransferError": str(error)})
            failed = True
            if isinstance(error, UnreachableError) or not given.upload:
                break
        else:
            done = {"TransferTotalBytes": size, "TransferFileBytes": size, "TransferEndTime": int(time.time())}
            results.append(result | done | {"TransferSuccess": True})
    ads = ("; ".join(f"{name} = {literal(value)}" for name, value in result.items()) for result in results)
    given.outfile.write_bytes(os.fsencode("".join(f"[ {ad} ]\n" for ad in ads)))
    return int(failed)
