// Reads a connection URL by libpq's rules. pg's own parser gives sslmode another meaning, and `+` too.
import { AdvisorError } from '../core/index.js';

export const URL_HELP =
  'write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode the password';

const URL_PARTS = new RegExp(
  [
    '^postgres(?:ql)?://',
    '(?:(?<user>[^:/]*)(?::(?<password>[^/]*))?@)?',
    '(?:\\[(?<ipv6>[^\\]]+)\\]|(?<host>[^:/?]*))(?::(?<port>[^/?]*))?',
    '(?:/(?<dbname>[^?]*))?(?:\\?(?<query>.*))?$',
  ].join(''),
  'is',
);

/** Returns the URL's parameters under libpq's names. No message repeats the URL, because it may hold a password. */
export function parseServerUrl(url: string): Map<string, string> {
  const groups: Partial<Record<string, string>> | undefined = URL_PARTS.exec(url)?.groups;
  if (!groups) throw unreadableUrl();
  const { user, password, ipv6, host = ipv6, port, dbname, query = '' } = groups;

  const parameters = new Map<string, string>();
  for (const [name, value] of Object.entries({ user, password, host, port, dbname })) {
    if (value) parameters.set(name, decode(value));
  }
  for (const pair of query.split('&').filter(Boolean)) {
    const equals = pair.indexOf('=');
    if (equals < 0) throw unreadableUrl();
    const [name, value] = [decode(pair.slice(0, equals)), decode(pair.slice(equals + 1))];
    // libpq takes these two older spellings as an sslmode.
    if (name === 'ssl' && value === 'true') parameters.set('sslmode', 'require');
    else if (name === 'requiressl') parameters.set('sslmode', value.startsWith('1') ? 'require' : 'prefer');
    else parameters.set(name, value);
  }
  return parameters;
}

export function unreadableUrl(): AdvisorError {
  return new AdvisorError('the server URL cannot be read', { help: URL_HELP });
}

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw unreadableUrl();
  }
}
