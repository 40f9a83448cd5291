opgate_add_layer(formats
  PUBLIC opgate_core
  PRIVATE opgate_iconv opgate_zip OpenSSL::Crypto pugixml::pugixml)
