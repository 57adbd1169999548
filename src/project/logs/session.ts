// Follows a session's settings through its transactions, as Postgres does. A state is never changed in place, so an
// earlier one can be restored when a query turns out to have failed.
import type { Action } from '../../sql/index.js';

export type Settings = ReadonlyMap<string, string | undefined>;

interface Snapshot {
  /** The settings in force. */
  readonly current: Settings;
  /** The settings that will be in force after a commit, which leaves out those of SET LOCAL. */
  readonly lasting: Settings;
}

export interface SessionState extends Snapshot {
  /** The settings that a rollback restores. */
  readonly committed: Settings;
  /** Outside a block, each query is a transaction of its own. */
  readonly block: 'none' | 'open' | 'failed';
  readonly savepoints: readonly (Snapshot & { readonly name: string })[];
}

/** These keep one session's state small, whatever the log holds. */
const MOST_SAVEPOINTS = 100;
const MOST_SETTINGS = 200;

const IDENTITY = ['role', 'session_authorization'];

export const NEW_SESSION = idle(new Map());

/** Applies a SET. A null value restores the default. */
export function withSetting(
  state: SessionState,
  name: string,
  value: string | null | undefined,
  isLocal: boolean,
): SessionState {
  const change = (settings: Settings) => {
    const changed = new Map(settings);
    if (name === 'session_authorization') changed.delete('role');
    if (value === null || (name === 'role' && value === 'none')) changed.delete(name);
    else if (changed.size < MOST_SETTINGS || changed.has(name)) changed.set(name, value);
    return changed;
  };
  return {
    ...state,
    current: change(state.current),
    lasting: isLocal ? state.lasting : change(state.lasting),
  };
}

/** Applies an action that starts or ends a transaction, or that resets every setting. Others change nothing. */
export function afterAction(state: SessionState, action: Action): SessionState {
  const { current, lasting, committed, block, savepoints } = state;
  switch (action.kind) {
    case 'begin':
      // A client cannot begin in a failed block, so the log must have left out the rollback.
      return { ...(block === 'failed' ? idle(committed) : state), block: 'open' };
    case 'commit':
      return idle(block === 'failed' ? committed : lasting);
    case 'rollback':
      return idle(committed);
    case 'discard-all':
      return NEW_SESSION;
    case 'reset-all':
      return { ...state, current: onlyIdentity(current), lasting: onlyIdentity(lasting) };
    case 'savepoint':
      return {
        ...state,
        savepoints: [...savepoints.slice(-MOST_SAVEPOINTS), { name: action.name, current, lasting }],
      };
    case 'release':
    case 'rollback-to': {
      const index = savepoints.findLastIndex(({ name }) => name === action.name);
      const saved = savepoints[index];
      if (!saved) return state;
      if (action.kind === 'release') return { ...state, savepoints: savepoints.slice(0, index) };
      const kept = savepoints.slice(0, index + 1);
      return { committed, current: saved.current, lasting: saved.lasting, block: 'open', savepoints: kept };
    }
    default:
      return state;
  }
}

export function afterQuery(state: SessionState): SessionState {
  return state.block === 'none' ? idle(state.lasting) : state;
}

export function afterError(state: SessionState): SessionState {
  return state.block === 'none' ? state : { ...state, block: 'failed' };
}

/** Separates the role that a session acts as from its other settings. */
export function splitRole(settings: Settings): {
  role: string | undefined;
  others: [string, string | undefined][];
} {
  return {
    role: settings.get(settings.has('role') ? 'role' : 'session_authorization'),
    others: [...settings].filter(([name]) => !IDENTITY.includes(name)),
  };
}

function idle(settings: Settings): SessionState {
  return { current: settings, lasting: settings, committed: settings, block: 'none', savepoints: [] };
}

/** RESET ALL leaves the role as it is. */
function onlyIdentity(settings: Settings): Settings {
  return new Map([...settings].filter(([name]) => IDENTITY.includes(name)));
}
