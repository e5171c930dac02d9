const setOf = (words: string) => new Set(words.split(' '));

const PASSWORD = /^(?:\w*passw(?:or)?ds?|passphrase|passcode)$/;
const SHORT_PASSWORD =
  /^(?:admin|bind|db|key|mysql|pg|redis|require|root|smtp|store|user)?(?:pass|pwd|pw|psw)$/;
const SECRET_ENDING =
  /^(?:dsn|credentials?|creds|kubeconfig|authorization|masterauth|\w*(?:token|secret|(?:api|secret|access|private)key))$/;
const KINDS_OF_KEY = setOf(
  'access account api app auth client encryption hmac jwt license master private secret session shared signing ssh tls',
);
/** TOKEN_GITHUB holds a secret and TOKEN_TTL none, so the value decides. */
const DOUBTFUL = setOf('auth cookie pass psk salt secret secrets token tokens');
/** At the end of a name, these only tell which copy it is or how it is kept. */
const QUALIFIERS = setOf('base data dev new old prod production staging test txt v value');
/** At the end of a name, these make the field one about a secret. */
const ABOUT = setOf(
  'algorithm at authentication days enabled encryption env field file id key length mode name path policy ref required rotation secret type url version',
);
/** Before "secret", these make the field the name of a Secret. */
const REFERRING = setOf(
  'ca cert certificate config credentials existing from password pull registry ssl tls',
);

const OBJECT_NAME = /^[a-z\d][a-z\d./-]*$/;
const USUAL_SECRET_NAME = /-(?:auth|ca|certs?|credentials|creds|tls)$/;
const FILE_NAME = /\.(?:ya?ml|json|toml|ini|conf|properties|xml|html|md|tpl|sh|js|py|sql|lua)$/;
const FILE_PATH = /^[.~]?(?:\/[a-z.][a-z\d._-]*)+$/;
const SWITCH = /^(?:|true|false|yes|no|on|off|null|none|0|1)$/i;
const NGINX_TARGET = /^(?:proxy|fastcgi|grpc|scgi|uwsgi)_pass$/;
const RANDOM = /^(?=[\w+/=-]{8,200}$)(?=.*\d)(?=.*[a-z]).*[A-Z]|^[\da-f]{20,200}$/;

/** A place that a shell, Kubernetes or a template fills in later. */
export const PLACEHOLDER = /^(?:\$[A-Z_][A-Z\d_]*|\$\([\w./ -]+\)|\$\{[\w.:]+-?\}|\{\{[^{}]*\}\})$/;

/** `dbPass`, `DB_PASS_2` and `--db-pass-old` all give `db` and `pass`. */
function wordsOf(name: string): string[] {
  const spaced = name.replace(/(?<=[a-z\d])(?=[A-Z])/g, ' ').toLowerCase();
  const words: string[] = spaced.match(/[a-z]+/g) ?? [];
  return words.slice(0, words.findLastIndex((word) => !QUALIFIERS.has(word)) + 1);
}

function meansSecret(words: readonly string[]): boolean {
  const [last = '', before = ''] = words.toReversed();
  if (SECRET_ENDING.test(last) || SHORT_PASSWORD.test(last)) return true;
  if (/^(?:keys?|tokens)$/.test(last) && KINDS_OF_KEY.has(before)) return true;
  return words.some((word) => PASSWORD.test(word)) && !ABOUT.has(last);
}

/** What a name alone says of its value. For a doubtful one, the value decides. */
export function judgeName(name: string): 'secret' | 'doubtful' | 'plain' {
  const words = wordsOf(name);
  if (meansSecret(words)) return 'secret';
  const isDoubtful = words.some((word) => DOUBTFUL.has(word)) && !ABOUT.has(words.at(-1)!);
  return isDoubtful || /(?<!PUBLIC)_KEY$/.test(name) ? 'doubtful' : 'plain';
}

/** Whether a field, a variable or a flag of this name holds a secret. It is a guess. */
export function holdsSecret(name: string, value: string, verdict = judgeName(name)): boolean {
  if (verdict !== 'secret') return verdict === 'doubtful' && RANDOM.test(value);
  if (FILE_NAME.test(name) || [SWITCH, PLACEHOLDER, FILE_PATH].some((form) => form.test(value))) return false;
  if (NGINX_TARGET.test(name) && value.endsWith(';')) return false;
  const [last, before = ''] = wordsOf(name).toReversed();
  const refers = REFERRING.has(before) || USUAL_SECRET_NAME.test(value);
  return !(last === 'secret' && refers && OBJECT_NAME.test(value));
}
