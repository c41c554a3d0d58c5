store:
  url: s3://my-bucket/logs
  secretName: logcollection-store
