import { AdvisorError } from '../../core/index.js';
import type { Engine } from '../protocol.js';
import { parseServerAddress } from '../server.js';
import { startCluster } from './cluster.js';
import { Snapshot } from './database.js';
import { startEmbedded } from './embedded.js';
import { TimingGate } from './gate.js';
import { connectServer } from './server-engine.js';
import { Supervisor } from './supervisor.js';

export interface SandboxOptions {
  readonly server?: string;
  readonly pgBin?: string;
  readonly timeoutMs?: number;
  readonly signal?: AbortSignal;
  readonly gate?: TimingGate;
}

/** A throwaway Postgres. */
export interface Sandbox {
  readonly engine: Engine['kind'];
  readonly empty: Snapshot;
  /** Time spent waiting for Postgres so far, summed over all sessions. */
  postgresMs(): number;
  /** Ends every statement and removes every database. It can be called again. */
  close(): Promise<void>;
}

export async function openSandbox(options: SandboxOptions): Promise<Sandbox> {
  const engine = await startEngine(options);
  const end = new AbortController();
  const supervisor = new Supervisor(engine.kind, options.gate ?? new TimingGate(), end.signal, options);
  let closing: Promise<void> | undefined;
  const close = async () => {
    end.abort();
    // Side by side, since a session's own end may wait its turn behind something that only the engine can stop.
    const stopped = engine.stop();
    await Promise.allSettled([stopped, ...[...supervisor.open].map((connection) => connection.destroy())]);
    await stopped;
  };
  return {
    engine: engine.kind,
    empty: new Snapshot(engine.empty, supervisor),
    postgresMs: () => supervisor.postgresMs,
    close: () => (closing ??= close()),
  };
}

async function startEngine({ server, pgBin, signal }: SandboxOptions): Promise<Engine> {
  if (server !== undefined && pgBin !== undefined) {
    throw new AdvisorError('both a server and a folder of binaries were given', {
      help: 'keep one of --server and --pg-bin',
    });
  }
  if (server !== undefined) return connectServer(parseServerAddress(server), { isShared: true, signal });
  if (pgBin === undefined) return startEmbedded();

  const cluster = await startCluster(pgBin, signal);
  try {
    const engine = await connectServer(cluster.address, { isShared: false, signal });
    return { ...engine, stop: () => engine.stop().finally(() => cluster.stop()) };
  } catch (error) {
    await cluster.stop();
    throw error;
  }
}
