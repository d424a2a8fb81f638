# A whole round in one pod, without Kubeflow. First:
#   kubectl create configmap intentrec --from-file=deploy/intentrec.yaml
apiVersion: batch/v1
kind: CronJob
metadata:
  name: intentrec
spec:
  schedule: "0 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0  # The next round is the retry. A refusal must stay a failed job.
      activeDeadlineSeconds: 21600
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
            fsGroup: 1000
            # Or each mount would change every file's ctime, and the whole log would look changed.
            fsGroupChangePolicy: OnRootMismatch
          containers:
            - name: round
              image: intentrec:0.2.0  # Yours, built from the Dockerfile.
              args: [run, /config/intentrec.yaml, --out, /data/out]
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              resources:
                limits: {cpu: "8", memory: 16Gi}
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: config, mountPath: /config}
          volumes:
            - {name: data, persistentVolumeClaim: {claimName: intentrec}}
            - {name: config, configMap: {name: intentrec}}
