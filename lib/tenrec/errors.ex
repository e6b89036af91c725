defmodule Tenrec.OutOfMemoryError do
  @moduledoc "Raised when an array does not fit in a device's memory or in its limit."
  defexception [:message]
end

defmodule Tenrec.DeviceError do
  @moduledoc "Raised when a device is missing or has failed."
  defexception [:message]
end
