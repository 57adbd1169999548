// Stand-ins for the parts of a Supabase database that migrations and policies usually rely on.
import type { Node } from 'libpg-query';
import type { Source } from '../../sql/index.js';
import { extensionsNamedIn } from './missing-extensions.js';

/** These extensions are skipped even if the server has them: some call other systems, and some have stand-ins below. */
const PLATFORM_EXTENSION =
  /^(pg_graphql|pg_net|pg_cron|pgjwt|pgsodium|supabase_vault|pgaudit|hypopg|index_advisor|wrappers|http|plpgsql_check)$/;

export function isPlatformExtension(node: Node): boolean {
  const names = extensionsNamedIn(node);
  return names.length > 0 && names.every((name) => PLATFORM_EXTENSION.test(name));
}

/** The platform's own roles, which migrations name as owners and grantees. */
export const SUPABASE_ROLES = [
  'postgres',
  'authenticator',
  'dashboard_user',
  'supabase_admin',
  'supabase_auth_admin',
  'supabase_storage_admin',
];

const API_ROLES = 'anon, authenticated, service_role';

/** PostgREST sets all claims as one JSON setting. Its older versions set one for each claim. */
const claimFunction = (name: string, claim: string, type: string) => `
CREATE FUNCTION auth.${name}() RETURNS ${type} LANGUAGE sql STABLE AS $$
  SELECT coalesce(nullif(current_setting('request.jwt.claim.${claim}', true), ''), auth.jwt() ->> '${claim}')::${type}
$$;`;

const STAND_INS = `
CREATE ROLE anon NOINHERIT;
CREATE ROLE authenticated NOINHERIT;
CREATE ROLE service_role NOINHERIT BYPASSRLS;

CREATE SCHEMA extensions;
CREATE SCHEMA auth;
CREATE SCHEMA storage;
CREATE SCHEMA realtime;
CREATE SCHEMA cron;
CREATE SCHEMA supabase_functions;
CREATE EXTENSION pgcrypto SCHEMA extensions;
CREATE EXTENSION "uuid-ossp" SCHEMA extensions;
ALTER DATABASE postgres SET search_path = "$user", public, extensions;

GRANT USAGE ON SCHEMA public, extensions, auth, storage, realtime TO ${API_ROLES};
ALTER DEFAULT PRIVILEGES IN SCHEMA public, storage GRANT ALL ON TABLES TO ${API_ROLES};
ALTER DEFAULT PRIVILEGES IN SCHEMA public, storage GRANT ALL ON SEQUENCES TO ${API_ROLES};
ALTER DEFAULT PRIVILEGES IN SCHEMA public, storage GRANT ALL ON FUNCTIONS TO ${API_ROLES};

CREATE FUNCTION auth.jwt() RETURNS jsonb LANGUAGE sql STABLE AS $$
  SELECT nullif(current_setting('request.jwt.claims', true), '')::jsonb
$$;
${claimFunction('uid', 'sub', 'uuid')}
${claimFunction('role', 'role', 'text')}
${claimFunction('email', 'email', 'text')}
CREATE TABLE auth.users (
  id uuid PRIMARY KEY, instance_id uuid, aud varchar(255), role varchar(255),
  email varchar(255), phone text, encrypted_password varchar(255),
  raw_app_meta_data jsonb, raw_user_meta_data jsonb,
  confirmation_token varchar(255), recovery_token varchar(255),
  email_change varchar(255), email_change_token_new varchar(255),
  is_super_admin boolean, is_sso_user boolean NOT NULL DEFAULT false, is_anonymous boolean NOT NULL DEFAULT false,
  invited_at timestamptz, confirmed_at timestamptz, email_confirmed_at timestamptz, phone_confirmed_at timestamptz,
  recovery_sent_at timestamptz, last_sign_in_at timestamptz, banned_until timestamptz,
  created_at timestamptz, updated_at timestamptz, deleted_at timestamptz
);
CREATE TABLE auth.identities (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(), user_id uuid NOT NULL REFERENCES auth.users ON DELETE CASCADE,
  provider text, provider_id text, identity_data jsonb, email text,
  last_sign_in_at timestamptz, created_at timestamptz, updated_at timestamptz
);

CREATE TABLE storage.buckets (
  id text PRIMARY KEY, name text NOT NULL UNIQUE, owner uuid, owner_id text, public boolean DEFAULT false,
  avif_autodetection boolean DEFAULT false, file_size_limit bigint, allowed_mime_types text[],
  created_at timestamptz DEFAULT now(), updated_at timestamptz DEFAULT now()
);
CREATE TABLE storage.objects (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(), bucket_id text REFERENCES storage.buckets, name text,
  owner uuid, owner_id text, version text, metadata jsonb, user_metadata jsonb,
  path_tokens text[] GENERATED ALWAYS AS (string_to_array(name, '/')) STORED,
  created_at timestamptz DEFAULT now(), updated_at timestamptz DEFAULT now(), last_accessed_at timestamptz
);
ALTER TABLE storage.buckets ENABLE ROW LEVEL SECURITY;
ALTER TABLE storage.objects ENABLE ROW LEVEL SECURITY;
CREATE FUNCTION storage.foldername(name text) RETURNS text[] LANGUAGE sql IMMUTABLE
  RETURN trim_array(string_to_array(name, '/'), least(length(name), 1));
CREATE FUNCTION storage.filename(name text) RETURNS text LANGUAGE sql IMMUTABLE RETURN substring(name, '[^/]*$');
CREATE FUNCTION storage.extension(name text) RETURNS text LANGUAGE sql IMMUTABLE RETURN substring(name, '[^./]*$');

CREATE PUBLICATION supabase_realtime;
CREATE TABLE realtime.messages (id uuid PRIMARY KEY, topic text, extension text, event text, payload jsonb, private boolean);
CREATE FUNCTION realtime.topic() RETURNS text LANGUAGE sql STABLE RETURN current_setting('realtime.topic', true);

-- Jobs and webhooks are accepted, and never run.
CREATE TABLE cron.job (jobid bigint PRIMARY KEY, jobname text, schedule text, command text);
CREATE FUNCTION cron.schedule(schedule text, command text) RETURNS bigint LANGUAGE sql RETURN 0;
CREATE FUNCTION cron.schedule(job_name text, schedule text, command text) RETURNS bigint LANGUAGE sql RETURN 0;
CREATE FUNCTION cron.unschedule(job_name text) RETURNS boolean LANGUAGE sql RETURN true;
CREATE FUNCTION cron.unschedule(job_id bigint) RETURNS boolean LANGUAGE sql RETURN true;
CREATE FUNCTION supabase_functions.http_request() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
`;

export const SUPABASE_STAND_INS: Source = {
  file: "advisor's substitutes for Supabase's roles and schemas",
  text: STAND_INS,
  generated: true,
};
