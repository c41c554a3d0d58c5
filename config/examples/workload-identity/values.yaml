store:
  url: s3://my-bucket/logs
serviceAccountAnnotations:
  eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/logcollection
env:
  - name: AWS_REGION
    value: eu-west-1
