const PASSWORD = /^(?:\w*passw(?:or)?ds?|passphrase)$/;
const SECRET_ENDING =
  /^(?:(?:db|require|admin|root|user|smtp|key|store)?(?:pass|pwd)|pw|dsn|credentials?|kubeconfig|authorization|\w*(?:token|secret|(?:api|secret|access|private)key))$/;
const KINDS_OF_KEY = new Set(
  'access account api app auth client encryption hmac jwt license master private secret session shared signing ssh tls'.split(
    ' ',
  ),
);
/** After "password", these make the field one about a password. */
const ABOUT = new Set(
  'enabled env field file key length mode name path policy ref required secret type url'.split(' '),
);
/** Before "secret", these make the field the name of a Secret. */
const REFERRING = new Set('ca cert certificate config credentials existing password pull ssl tls'.split(' '));

const OBJECT_NAME = /^[a-z\d][a-z\d.-]*$/;
const FILE_NAME = /\.(?:ya?ml|json|toml|ini|conf|properties|xml|html|md|tpl|sh|js|py|sql|lua)$/;
const FILE_PATH = /^\.?(?:\/[a-z.][a-z\d._-]*){2,}$/;
/** Switches, and places to be filled in later. */
const NO_SECRET = /^(?:|true|false|null|\$\([\w.-]+\)|\$\{[\w.-]+\}|\{\{[^{}]*\}\})$/i;

/** `dbPass`, `DB_PASS_2` and `--db-pass` all give `db` and `pass`. */
const wordsOf = (name: string) =>
  name
    .replace(/(?<=[a-z\d])(?=[A-Z])/g, ' ')
    .toLowerCase()
    .match(/[a-z]+/g) ?? [];

export function isSecretName(name: string): boolean {
  // As in SECRET_KEY_BASE and client-key-data.
  const words = wordsOf(name.replace(/(?<=key)[-_.]?(?:base|data)$/i, ''));
  const [last = '', before = ''] = words.toReversed();
  if (SECRET_ENDING.test(last) || (/^keys?$/.test(last) && KINDS_OF_KEY.has(before))) return true;
  return words.some((word) => PASSWORD.test(word)) && !ABOUT.has(last);
}

/** Whether a field, a variable or a flag of this name holds a secret. It is a guess. */
export function holdsSecret(name: string, value: string): boolean {
  if (NO_SECRET.test(value) || FILE_PATH.test(value) || FILE_NAME.test(name) || !isSecretName(name))
    return false;
  const [last, before = ''] = wordsOf(name).toReversed();
  return !(last === 'secret' && REFERRING.has(before) && OBJECT_NAME.test(value));
}
