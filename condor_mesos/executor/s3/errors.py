"""Why a transfer failed. Every user can read these messages in the queue, so none quotes a request or an answer."""

STORE_KEYS = "Store your keys with `condor-mesos s3-keys`."
ADVICE = {
    "NoSuchKey": "There is no such object. Check its name, and end a folder's name with a slash.",
    "NoSuchBucket": "There is no such bucket. Check its name, or make it first.",
    "InvalidBucketName": "No bucket can have that name. Write s3://BUCKET/KEY, with no host.",
    "InvalidAccessKeyId": f"The store refused your access key, which it does not know. {STORE_KEYS}",
    "SignatureDoesNotMatch": f"The store refused your secret key. {STORE_KEYS}",
    "AccessDenied": "The store refused your keys for this. Check the name, and ask the bucket's owner for access.",
    "QuotaExceeded": "The store's quota is used up. Delete objects, or have it raised.",
    "PreconditionFailed": "The object changed while it was being read. Release the job to read it again.",
    "NoSuchUpload": "The store has lost the upload. Look for the object, and release the job if it is missing.",
    "RequestTimeTooSkewed": "This machine's clock and the store's disagree. Tell the operator.",
    "AuthorizationHeaderMalformed": "The store may be in another region. Have the operator set object_storage_region.",
}
ELSEWHERE = "The store is at another address. Have the operator check object_storage and object_storage_region."
# These come with a status that would otherwise mean success, or a refusal for good.
PASSING = ("RequestTimeout", "InternalError", "SlowDown", "OperationAborted")


class TransferError(Exception):
    """Its message has the cause and the fix."""


class UnreachableError(TransferError):
    """The store gave no full answer, or is too busy. Trying again may work."""


class RefusedError(TransferError):
    def __init__(self, status: int, code: str) -> None:
        other = ELSEWHERE if 300 <= status < 400 else "The store refused the request. Show this to the operator."
        super().__init__(f"{ADVICE.get(code, other)} [HTTP {status}{', ' if code else ''}{code}]")
        self.code = code


def from_answer(status: int, code: str) -> TransferError:
    if status in (408, 429, 500, 502, 503, 504) or code in PASSING:
        return UnreachableError(f"HTTP {status} {code}".strip())
    return RefusedError(status, code)
