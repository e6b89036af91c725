// The order of sorts, as unsigned keys. Both zeros have one key, and so have all NaNs.

template <class T> INLINE Unsigned<T> key_of(T value, bool descending) {
  typedef Unsigned<T> Key;
  constexpr Key TOP = Key(1) << (8 * sizeof(Key) - 1);
  Key key = bits_as<Key>(value);
  if constexpr (is_float<T>) key = value != value ? ~Key(0) : value == 0 ? TOP : key & TOP ? ~key : key | TOP;
  else if constexpr (is_signed<T>) key ^= TOP;
  return descending ? ~key : key;
}
