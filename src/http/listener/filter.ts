import { BlockList } from 'node:net';
import { explain, invalidOption } from '../../base/errors.js';
import type { Layer } from '../../kube/handler.js';
import { headerValue, withHeader } from '../../kube/headers.js';
import { parseRequestInfo } from '../../kube/request-info.js';
import { statusResponse } from '../../kube/status.js';
import type { FilterOptions } from './options.js';

/** What kubectl refuses by default, spelled so that a long path cannot make it backtrack. */
const EXEC_AND_ATTACH = /^\/api\/(?=(.*?\/pods\/))\1.*\/(?:exec|attach)/s;

/** Go's spellings that JavaScript lacks. Many scripts for kubectl accept every host with `^*$`. */
const FROM_GO: Readonly<Record<string, string>> = { '^*': '', '\\A': '^', '\\z': '$', '(?P<': '(?<' };

function compile(pattern: string, ignoreCase: boolean): RegExp {
  const source = pattern.replace(/^\(\?i\)/, '').replace(/^\^\*|\\.|\(\?P<|\[:\^?[a-z]+:\]/g, (token) => {
    // JavaScript would take these for plain letters, and the filter would quietly match something else.
    if (/^(?:\\[QpP]|\[:)/.test(token)) throw new Error(`${token} is not supported`);
    return FROM_GO[token] ?? token;
  });
  return new RegExp(source, ignoreCase || pattern.startsWith('(?i)') ? 'is' : 's');
}

function parsePatterns(flag: string, list: string | undefined, ignoreCase = false): RegExp[] | undefined {
  try {
    return list === '' ? [] : list?.split(',').map((pattern) => compile(pattern, ignoreCase));
  } catch (error) {
    throw invalidOption(
      `${flag}: ${explain(error)}`,
      'Give JavaScript regular expressions, separated by commas.',
    );
  }
}

const matches = (patterns: readonly RegExp[], text: string) => patterns.some((pattern) => pattern.test(text));

export function isLoopback(address: string): boolean {
  const loopback = new BlockList();
  loopback.addSubnet('127.0.0.0', 8);
  loopback.addAddress('::1', 'ipv6');
  return address === 'localhost' || loopback.check(address, address.includes(':') ? 'ipv6' : 'ipv4');
}

/** Judges the names in `Host` and `Origin`. `ownNames` are those that the listener is known by. */
export function hostFilter(options: FilterOptions, ownNames: readonly string[]): (name: string) => boolean {
  const patterns = parsePatterns('--accept-hosts', options.acceptHosts, true);
  if (options.disableFilter) return () => true;
  const accepts = (name: string) => (patterns ? matches(patterns, name) : ownNames.includes(name));
  return (name) => accepts(name) || (name.startsWith('[') && accepts(name.slice(1, -1)));
}

/** kubectl's path and method filter. Without a token, anyone local could exec, so that is off by default. */
export function requestFilter(options: FilterOptions, secure: boolean): Layer | undefined {
  const acceptPaths = parsePatterns('--accept-paths', options.acceptPaths);
  const rejectPaths =
    parsePatterns('--reject-paths', options.rejectPaths) ?? (secure ? [] : [EXEC_AND_ATTACH]);
  const rejectMethods = parsePatterns('--reject-methods', options.rejectMethods) ?? [];
  if (options.disableFilter || (!acceptPaths && rejectPaths.length + rejectMethods.length === 0))
    return undefined;

  function whyRefused(method: string, path: string): string | undefined {
    // Some servers merge repeated slashes.
    if (
      matches(rejectPaths, path) ||
      (path.includes('//') && matches(rejectPaths, path.replace(/\/+/g, '/')))
    ) {
      return options.rejectPaths === undefined
        ? "exec and attach are refused on a port that needs no token. Use --secure, or allow them with --reject-paths=''."
        : 'this path is refused by --reject-paths. Change that flag to allow it.';
    }
    if (matches(rejectMethods, method))
      return `${method} is refused by --reject-methods. Change that flag to allow it.`;
    if (acceptPaths && !matches(acceptPaths, path))
      return 'this path is not in --accept-paths. Add it to allow it.';
    return undefined;
  }

  return (next) => (request) => {
    const reason = whyRefused(request.method, request.info.path);
    return reason ? Promise.resolve(statusResponse(403, reason)) : next(request);
  };
}

/** `name`, `/name` and `/name/` all become `/name/`. */
export function asFolderPath(prefix: string): string {
  return `/${prefix}/`.replace(/\/+/g, '/');
}

/** The part of `--api-prefix` that is taken off requests. As with kubectl, one that starts with /api stays. */
export function strippedPrefix(apiPrefix = '/'): string {
  const folder = asFolderPath(apiPrefix);
  return folder.startsWith('/api') ? '' : folder.slice(0, -1);
}

export function underApiPrefix(apiPrefix = '/'): Layer | undefined {
  const folder = asFolderPath(apiPrefix);
  const stripped = strippedPrefix(apiPrefix);
  if (folder === '/') return undefined;

  return (next) => async (request) => {
    if (!request.target.replace(/\?.*|$/s, '/').startsWith(folder)) {
      return statusResponse(404, `the API is served under ${folder} because of --api-prefix. Call it there.`);
    }
    const target = request.target.slice(stripped.length).replace(/^(?!\/)/, '/');
    const response = await next({ ...request, target, info: parseRequestInfo(request.method, target) });
    const location = headerValue(response.headers, 'location') ?? '';
    if (!/^\/(?!\/)/.test(location)) return response;
    return { ...response, headers: withHeader(response.headers, 'location', stripped + location) };
  };
}
