// Jobs of every kind and state, on a small cluster of loopback executors. None needs much cpu.

import { Daemon, freePort } from "./Daemon";

const TRAINING = String.raw`
  echo "loading 48 shards of data/corpus"
  for step in $(seq 1 2000); do
    printf '\033[2mepoch %d\033[0m step %4d  loss \033[1;36m%d.%03d\033[0m  lr 3e-4\n' \
      $((step / 50 + 1)) $step $((40 / (step + 12))) $((step * 7919 % 1000))
    [ $((step % 17)) != 0 ] || echo "warning: gradient clipped at step $step" >&2
    [ $((step % 25)) != 0 ] || printf '\033[32msaved\033[0m checkpoints/step-%d.pt\n' $step
    [ $step -lt 80 ] || sleep 2
  done`;

const SHARD = `
  sleep $((2 + ARMADA_ARRAY_INDEX * 5 % 4))
  [ $ARMADA_ARRAY_INDEX != 5 ] || { echo "FAILED test_checkout_retries" >&2; exit 1; }`;

/** Starts the daemons that it adds to `daemon`, and gives the function that removes them. */
export async function formCluster(daemon: Daemon): Promise<() => Promise<void>> {
  daemon.configure({ node: { cpus: 8, memory: "32Gi" }, lookout: { port: 0 } });
  const address = `127.0.0.1:${await freePort()}`;
  await daemon.ctl("cluster", "init", "--listen", address, "--run-jobs-here");
  const machines: Daemon[] = [];
  for (const name of ["rack-a", "rack-b"]) {
    const machine = new Daemon();
    const command = await daemon.ctl("cluster", "join-command", name);
    await machine.run("sh", ["-c", `${command} --detach --cpus 16 --memory 64Gi`]);
    machines.push(machine);
  }
  await daemon.ctl("cordon", "executor", "rack-b", "disk replacement");
  await daemon.ctl("remote", "add", "lab", `127.0.0.1:${await freePort()}`, "--no-tls");
  return async () => {
    for (const machine of machines) {
      await machine.run("armadad", ["executor", "stop"]);
      await machine.remove();
    }
  };
}

/** Returns the ids of a job that runs, one that failed and one that waits. */
export async function submitWorkload(daemon: Daemon) {
  await daemon.run("sh", [
    "-c",
    `git init -q && echo '.*' >.gitignore && echo a >file && git add file &&
     git -c user.name=demo -c user.email=demo@localhost commit -qm.`,
  ]);
  await daemon.ctl("create", "queue", "research", "--priority-factor", "2");

  const ingest = "--queue data --job-set ingest-daily --name import --memory 512Mi --array 1-240";
  await daemon.submit(
    ingest,
    "sleep 1.$((ARMADA_ARRAY_INDEX % 9)); [ $((ARMADA_ARRAY_INDEX % 70)) != 0 ]",
  );
  const sweep = "--queue research --job-set lr-sweep --name trial --cpu 2 --memory 2Gi";
  await daemon.submit(
    `${sweep} --array 1-2000 --priority 5`,
    "sleep $((8 + ARMADA_ARRAY_INDEX % 9))",
  );
  const [running] = await daemon.submit(
    "--queue research --job-set finetune --name train --cpu 2 --memory 8Gi",
    TRAINING,
  );
  const [waiting] = await daemon.submit(
    "--queue research --job-set finetune --name evaluate --after train --memory 4Gi",
    "true",
  );

  const ci = async (flags: string, script: string) =>
    daemon.submit(`--queue ci --job-set pull-1284 --git-snapshot --memory 256Mi ${flags}`, script);
  await ci("--name checkout", "sleep 1");
  await ci("--name lint --after checkout", "sleep 4");
  await ci("--name build --after checkout --cpu 2", "sleep 5");
  const shards = await ci("--name unit --after build --array 1-8 --retries 2", SHARD);
  await ci("--name browser --after build", "sleep 3000");
  await ci("--name report --after-any unit,browser", "true");
  await ci("--name publish --after unit,lint", "true");
  await daemon.wait(...shards);

  await daemon.submit("--queue data --job-set backfill --name compact --array 1-3", "sleep 3000");
  await daemon.submit("--queue data --job-set backfill --name vacuum --time-limit 1s", "sleep 9");
  await daemon.wait(
    ...(await daemon.submit("--queue ci --job-set nightly --name docs", "sleep 2")),
  );
  return { running, failed: shards[4]!, waiting };
}

/** Returns once none of its jobs runs, since an executor that stops leaves its jobs running. */
export async function cancelWorkload(daemon: Daemon) {
  const ids = (await daemon.ctl("get", "jobs", "-o", "id")).split("\n").filter(Boolean);
  if (ids.length === 0) return;
  await daemon.ctl("cancel", "job", ...ids).catch(() => undefined); // It objects to ended ones.
  await daemon.wait(...ids);
}
